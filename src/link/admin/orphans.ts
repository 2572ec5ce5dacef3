// Finds what links have left on a remote that no link of this control plane uses.
import * as v from 'valibot';
import { ignoring } from '../../core/error.js';
import type { Cluster, ListedObject } from '../../kube/objects.js';
import { federatedId, formatLinkRef, ID_LABEL, linkCommand, type LinkRef } from '../names.js';
import { isRecord, unlessInvalid } from '../record.js';
import { loadIssuer } from '../renewers/trust.js';
import { appliedOf, type LinkSource, listSources, specOf } from '../store.js';
import { type ControlPlaneNames, leadsToRemote, loadControlPlaneNames, ownIds } from './admins.js';
import { ATTESTED_LINK } from './plan-remote.js';
import { deleteCommand, findOnRemote } from './sweep.js';

export const orphanSchema = v.object({
  /** The context that leads to the remote. */
  context: v.string(),
  id: v.string(),
  /** The link's name, as far as the remote's objects show it. */
  name: v.string(),
  /** False if it was made from another control plane, which may still use it. */
  ownControlPlane: v.boolean(),
  /** Whether it has a token that never expires. */
  anchor: v.boolean(),
  objects: v.number(),
  /** The command that revokes and deletes it. */
  fix: v.string(),
});

export type Orphan = v.InferOutput<typeof orphanSchema>;

/** The links of one control plane, in every namespace that the caller can list. */
export interface KnownLinks {
  readonly names: ControlPlaneNames;
  readonly namespace: string;
  readonly sources: readonly LinkSource[];
  /** False if they are those of `namespace` alone. */
  readonly complete: boolean;
}

export async function loadInventory(controlPlane: Cluster, namespace: string): Promise<KnownLinks> {
  const everywhere = await listSources(controlPlane).catch(ignoring('forbidden'));
  const sources = everywhere ?? (await listSources(controlPlane, namespace));
  const names = await loadControlPlaneNames(controlPlane);
  // A federated link's ID comes from the issuer, so without that it would look unused.
  const needsIssuer = !names.issuer && sources.some((source) => appliedOf(source)?.mode === 'federated');
  const issuer = needsIssuer ? await loadIssuer(controlPlane.session, { signal: controlPlane.signal }) : names.issuer;
  return { names: { ...names, issuer }, namespace, sources, complete: everywhere !== undefined };
}

/** The IDs that are in use on this remote. A link that has moved to another cluster no longer uses the old one's. */
async function findUsedIds({ names, sources }: KnownLinks, remote: Cluster, present: string[]): Promise<string[]> {
  const used: string[] = [];
  for (const source of sources) {
    const link = unlessInvalid(() => specOf(source));
    if (!link) used.push(...ownIds(names, source));
    else if (link.mode === 'federated') used.push(federatedId(names.issuer ?? '', link));
    else if (isRecord(link) && present.includes(link.id) && (!link.clusterUid || (await leadsToRemote(remote, link))))
      used.push(link.id);
  }
  return used;
}

/** Format 1 left no attestation, but its generations are named after the link. */
function refOf(objects: readonly ListedObject[], namespace: string): LinkRef {
  const attested = objects.flatMap(({ metadata }) => metadata.annotations?.[ATTESTED_LINK] ?? [])[0]?.split('/');
  const named = objects.flatMap(
    ({ metadata }) => /^kubecred-(.+)-[a-f\d]{10}-[a-f\d]{10}$/.exec(metadata.name)?.[1] ?? [],
  );
  const shortest = named.sort((first, second) => first.length - second.length)[0];
  return { namespace: attested?.[0] ?? namespace, name: attested?.[1] ?? shortest ?? '' };
}

export async function findOrphans(inventory: KnownLinks, remote: Cluster): Promise<Orphan[]> {
  const byId = new Map<string, ListedObject[]>();
  for (const object of await findOnRemote(remote, undefined, [])) {
    const id = object.metadata.labels?.[ID_LABEL] ?? '';
    byId.set(id, [...(byId.get(id) ?? []), object]);
  }
  const used = await findUsedIds(inventory, remote, [...byId.keys()]);
  const { context } = remote.session.target;
  // Any other may belong to a link in a namespace that the caller cannot list.
  const isInView = (id: string, objects: readonly ListedObject[]): boolean =>
    ownIds(inventory.names, { ...refOf(objects, ''), namespace: inventory.namespace }).includes(id);
  return [...byId]
    .filter(([id, objects]) => !used.includes(id) && (inventory.complete || isInView(id, objects)))
    .map(([id, objects]) => {
      const link = refOf(objects, inventory.namespace);
      const ownControlPlane = ownIds(inventory.names, link).includes(id);
      // `remove` would also delete a link of that name that is in use, elsewhere or in federated mode.
      const isTaken = inventory.sources.some(
        (source) => formatLinkRef(source) === formatLinkRef(link) && (source.record ?? appliedOf(source)),
      );
      const fix =
        ownControlPlane && !isTaken
          ? linkCommand('remove', link, '--remote-context', context)
          : deleteCommand(id, context);
      const anchor = objects.some(({ type }) => type === 'kubernetes.io/service-account-token');
      return { context, id, name: link.name, ownControlPlane, anchor, objects: objects.length, fix };
    });
}

// A federated link's bindings are applied apart from its Link, and `kubectl apply` deletes none. So what the remote
// grants is read from the remote.
import * as v from 'valibot';
import { ignoring, KubecredError } from '../../core/error.js';
import { MIB } from '../../core/files.js';
import type { Secret } from '../../core/secret.js';
import { type BindingItem, bindingSchema, bindsSubject } from '../../issue/bindings.js';
import { apiPath } from '../../kube/api.js';
import { RBAC_API } from '../../kube/manifests.js';
import { type Cluster, kubectlCommand } from '../../kube/objects.js';
import { findLost } from '../health.js';
import { baseName, federatedId, ID_LABEL } from '../names.js';
import { planExtraRoles, rightOf } from '../rbac.js';
import { type Remote, untrustworthyError } from '../remote.js';
import { allRightsOf, type Consumer, describeRight, hasRight, type LinkSpec, type BoundRole } from '../spec.js';
import { federatedAccountName, federatedSubject, inspectorOf, mintOnControlPlane } from './federated.js';
import { manifestsAdvice } from './trust.js';

export const BINDINGS = ['rolebindings', 'clusterrolebindings'];
const MAX_PAGES = 200;
const MAX_BINDINGS = 5000;

const pageSchema = v.object({
  metadata: v.object({ continue: v.optional(v.string(), '') }),
  items: v.array(bindingSchema),
});

interface Inspection {
  readonly consumer: Consumer;
  /** Whoever bound them. */
  readonly granted: BoundRole[];
  /** Set if the link's own bindings are not those that its Link asks for. */
  readonly problem?: KubecredError;
}

async function findBindings(
  remote: Remote,
  token: Secret,
  keep: (one: BindingItem) => boolean,
): Promise<BindingItem[]> {
  const kept: BindingItem[] = [];
  for (const resource of BINDINGS) {
    for (let next = '', pages = 0; pages === 0 || next; pages++) {
      if (pages === MAX_PAGES || kept.length > MAX_BINDINGS) throw untrustworthyError('lists too many bindings');
      const path = `/apis/${RBAC_API}/${resource}${apiPath`?limit=500&continue=${next}`}`;
      const { metadata, items } = await remote.ask(token, { path, limit: 4 * MIB }, pageSchema);
      kept.push(...items.filter(keep));
      next = metadata.continue;
    }
  }
  return kept;
}

function excessError(consumer: Consumer, bindings: readonly BindingItem[]): KubecredError {
  const rights = bindings.map((binding) => describeRight(rightOf(binding))).join(', ');
  const commands = bindings.map(({ metadata }) => {
    const kind = metadata.namespace ? 'RoleBinding' : 'ClusterRoleBinding';
    return kubectlCommand({ target: { context: 'CONTEXT' } }, 'delete', { apiVersion: RBAC_API, kind, metadata });
  });
  const summary = `${consumer.for} in ${consumer.namespace} still has ${rights}, which its Link does not give it`;
  return new KubecredError('link-rights-excess', summary, {
    fix: `Run link apply, or delete each such binding on the remote:\n  ${commands.join('\n  ')}`,
  });
}

/** Nothing if the link has no inspector on the control plane. */
export async function inspect(access: Cluster, remote: Remote, link: LinkSpec): Promise<Inspection[] | undefined> {
  const token = await mintOnControlPlane(access, link, inspectorOf(link), 600).catch(
    ignoring('link-account-gone', 'link-renewer-forbidden'),
  );
  if (!token) return undefined;
  const id = federatedId(token.issuer, link);
  const users = link.consumers.map(
    (one) => [one, federatedSubject(link, federatedAccountName(link, one), token.issuer)] as const,
  );
  // The attestation allows reading the CA bundle, and is no right of the consumer's choosing.
  const isOfLink = (binding: BindingItem): boolean =>
    binding.roleRef.name !== baseName({ ...link, id }) && users.some(([, user]) => bindsSubject(binding, user));
  const bindings = await findBindings(remote, token.secret, isOfLink).catch((error: unknown) => {
    if (!(error instanceof KubecredError) || error.status !== 403) throw error;
    const summary = "the remote does not let the controller read the link's bindings";
    throw new KubecredError('link-binding-gone', summary, { fix: manifestsAdvice('remote') });
  });
  return users.map(([declared, user]) => {
    const consumer = { ...declared, extraRights: planExtraRoles(link, id, declared, user).map(({ right }) => right) };
    const [wanted, own] = [allRightsOf(consumer), bindings.filter((binding) => bindsSubject(binding, user))];
    const unwanted = own.filter((binding) => !hasRight(wanted, rightOf(binding)));
    const stale = unwanted.filter(({ metadata }) => metadata.labels[ID_LABEL] === id);
    const granted = [...wanted.filter((right) => hasRight(own.map(rightOf), right)), ...unwanted.map(rightOf)];
    const excess = stale.length > 0 ? excessError(consumer, stale) : undefined;
    return { consumer: declared, granted, problem: findLost(link, consumer, granted) ?? excess };
  });
}

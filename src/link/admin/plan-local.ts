import { deriveName } from '../../kube/names.js';
import { type Labels, type Manifest, planMetadata } from '../../kube/manifests.js';
import { CONSUMERS } from '../consumers/index.js';
import { CONSENT, CONTROLLER, consentOf, ID_LABEL, LINK_TYPE, type LinkRef, NAME_LABEL } from '../names.js';
import { planNamespace, planRole } from '../rbac.js';
import type { LinkTarget } from '../record.js';
import { encodeData, type SecretContent } from '../secrets.js';
import type { Draft } from './draft.js';

/** Not the remote's label, or a link from a cluster to itself would have these swept away with its remote objects. */
function localLabels({ name }: LinkRef): Labels {
  return { [NAME_LABEL]: name };
}

export function planLocalNamespaces({ namespace, targets }: Draft): Manifest[] {
  return [...new Set([namespace, ...targets.map((target) => target.namespace)])].map((name) => planNamespace(name));
}

function planSecret(draft: Draft, where: LinkRef, type: string, content: Partial<SecretContent>): Manifest {
  const metadata = planMetadata(where.name, where.namespace, { ...localLabels(draft), ...content.labels });
  return {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { ...metadata, annotations: content.annotations },
    type,
    data: content.data && encodeData(content.data),
  };
}

export function planRecord(draft: Draft, content: Partial<SecretContent> = {}): Manifest {
  // The ID is repeated here so that a link can be revoked although its settings have been damaged.
  return planSecret(draft, draft, LINK_TYPE, {
    ...content,
    annotations: { ...content.annotations, [ID_LABEL]: draft.id },
  });
}

/** Without `content` it has no data, and is only for showing. */
export function planTarget(draft: Draft, target: LinkTarget, content?: SecretContent): Manifest {
  const consumer = CONSUMERS[target.consumer];
  const annotations = { ...consumer.annotations?.(draft), [CONSENT]: consentOf(draft) };
  return planSecret(
    draft,
    target,
    consumer.type ?? 'Opaque',
    content ?? { labels: consumer.labels?.(draft), annotations },
  );
}

export function planCompanions(draft: Draft, { consumer, namespace }: LinkTarget): Manifest[] {
  return (CONSUMERS[consumer].companions?.(draft, namespace) ?? []).map(({ metadata, ...rest }) => ({
    ...rest,
    metadata: {
      ...metadata,
      labels: { ...metadata.labels, ...localLabels(draft) },
      annotations: { [CONSENT]: consentOf(draft) },
    },
  }));
}

/** The controller's only right outside its manifests: to get and update this one Secret. */
export function planControllerRight(draft: Draft, secret: LinkRef): Manifest[] {
  const name = deriveName(['link', draft.name], [draft.namespace, secret.name]);
  return planRole(
    planMetadata(name, secret.namespace, localLabels(draft)),
    { name: CONTROLLER, namespace: draft.namespace },
    [{ apiGroups: [''], resources: ['secrets'], resourceNames: [secret.name], verbs: ['get', 'update'] }],
  );
}

/** An anchor link's record is never written by the controller, so it gets no right to. */
export function planControllerRights(draft: Draft): Manifest[] {
  const secrets = [...draft.targets, ...(draft.mode === 'rolling' ? [draft] : [])];
  return secrets.flatMap((secret) => planControllerRight(draft, secret));
}

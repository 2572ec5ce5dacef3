// The objects that a link has on the control plane.
import { type Manifest, planBinding, planMetadata } from '../../kube/manifests.js';
import { deriveName } from '../../kube/names.js';
import type { Rule } from '../../kube/rbac.js';
import { AUTHORITY_TYPE, authorityRef } from '../authority.js';
import { CONSUMERS } from '../consumers/index.js';
import { LINK_ANNOTATION, CONTROLLER, formatLinkRef, ID_LABEL, LINK_TYPE, type LinkRef, NAME_LABEL } from '../names.js';
import { accountSubject, mayCreateTokens, namedRule, planNamespace, planRole } from '../rbac.js';
import { federatedAccountName, inspectorOf } from '../renewers/federated.js';
import { encodeData, type SecretContent } from '../secrets.js';
import { type Consumer, inheritedLabels, type LinkSpec } from '../spec.js';
import type { Draft } from './draft.js';

/** Not the remote's label, or a link from a cluster to itself would have these deleted with its remote objects. */
function planOwned(link: LinkRef, name: string, namespace?: string): Manifest['metadata'] {
  return {
    ...planMetadata(name, namespace, { [NAME_LABEL]: link.name }),
    annotations: { [LINK_ANNOTATION]: formatLinkRef(link) },
  };
}

function planSecret(metadata: Manifest['metadata'], type: string, content: Partial<SecretContent> = {}): Manifest {
  const labels = { ...metadata.labels, ...content.labels };
  const annotations = { ...metadata.annotations, ...content.annotations };
  const data = content.data && encodeData(content.data);
  return { apiVersion: 'v1', kind: 'Secret', metadata: { ...metadata, labels, annotations }, type, data };
}

/** What has to be there before the consumers' Secrets. */
export function planPrerequisites(link: LinkSpec): Manifest[] {
  const namespaces = new Set([link, ...link.consumers].map(({ namespace }) => namespace));
  return [...[...namespaces].map(planNamespace), ...planControllerObjects(link)];
}

export function planRecord(draft: Draft, content?: SecretContent): Manifest {
  const metadata = { ...planOwned(draft, draft.name, draft.namespace), annotations: { [ID_LABEL]: draft.id } };
  return planSecret(metadata, LINK_TYPE, { ...content, labels: inheritedLabels(draft) });
}

/** Without `content` it is empty, and has none of the labels by which its program finds it. */
export function planConsumerSecret(link: LinkSpec, consumer: Consumer, content?: Partial<SecretContent>): Manifest {
  return planSecret(
    planOwned(link, consumer.name, consumer.namespace),
    CONSUMERS[consumer.for].type ?? 'Opaque',
    content,
  );
}

export function planCompanions(link: LinkSpec, consumer: Consumer): Manifest[] {
  return (CONSUMERS[consumer.for].companions?.({ ...link, consumer }) ?? []).map((object) => ({
    ...object,
    metadata: planOwned(link, object.metadata.name, object.metadata.namespace),
  }));
}

function planControllerRole(link: LinkRef, secret: LinkRef, rules: readonly Rule[]): Manifest[] {
  const name = deriveName(['link', link.name], [link.namespace, secret.name]);
  const controller = accountSubject({ name: CONTROLLER, namespace: link.namespace });
  return planRole(planOwned(link, name, secret.namespace), controller, rules);
}

/**
 * The controller's only rights outside its own namespace. It can list and watch only with a selector of that name, and
 * reads `companions` to see that they are there.
 */
export function planControllerRight(link: LinkRef, secret: LinkRef, companions: readonly Manifest[] = []): Manifest[] {
  const mayRead = companions.map(({ apiVersion, kind, metadata }) =>
    namedRule(apiVersion.replace(/\/?v\w+$/, ''), `${kind.toLowerCase()}s`, [metadata.name], ['get']),
  );
  const mayWrite = namedRule('', 'secrets', [secret.name], ['get', 'list', 'watch', 'update']);
  return planControllerRole(link, secret, [mayWrite, ...mayRead]);
}

function accountsOf(link: LinkSpec): string[] {
  return [...link.consumers.map((consumer) => federatedAccountName(link, consumer)), inspectorOf(link)];
}

/** The accounts whose tokens the remote trusts, and the remote's access to the keys that signed them. */
function planIssuing(link: LinkSpec): Manifest[] {
  const accounts = accountsOf(link).map((name) => ({
    apiVersion: 'v1',
    kind: 'ServiceAccount',
    metadata: planOwned(link, name, link.namespace),
    automountServiceAccountToken: false,
  }));
  const discovery = planBinding(
    planOwned(link, deriveName([link.name, 'issuer-discovery'], [link.namespace])),
    { kind: 'ClusterRole', name: 'system:service-account-issuer-discovery' },
    [{ kind: 'Group', name: 'system:unauthenticated' }],
  );
  return [...accounts, discovery];
}

/** All that the controller needs besides the record and the consumers' Secrets. It cannot write an anchor's record. */
export function planControllerObjects(link: LinkSpec): Manifest[] {
  const isFederated = link.mode === 'federated';
  const { name, namespace } = authorityRef(link);
  const hasStore = link.certificateAuthority !== undefined;
  const resourceNames = [...(hasStore ? [name] : []), ...(link.mode === 'rolling' ? [link.name] : [])];
  const rules = [
    ...(resourceNames.length > 0 ? [namedRule('', 'secrets', resourceNames, ['get', 'update'])] : []),
    ...(isFederated ? [mayCreateTokens(accountsOf(link))] : []),
  ];
  return [
    ...(isFederated ? planIssuing(link) : []),
    ...(hasStore ? [planSecret(planOwned(link, name, namespace), AUTHORITY_TYPE)] : []),
    ...(rules.length > 0 ? planControllerRole(link, link, rules) : []),
    ...link.consumers.flatMap((consumer) => planControllerRight(link, consumer, planCompanions(link, consumer))),
  ];
}

// The objects that a link has on its remote.
import { randomBytes } from 'node:crypto';
import {
  type Manifest,
  planBinding,
  planBindings,
  planHandle,
  planMetadata,
  RBAC_API,
  RBAC_GROUP,
} from '../../kube/manifests.js';
import { deriveName, type ServiceAccountName } from '../../kube/names.js';
import { ROOT_CA_CONFIG_MAP } from '../authority.js';
import { baseName, formatLinkRef, GENERATION_LABEL, PUBLIC_NAMESPACE, RENEWER_NAMESPACE } from '../names.js';
import { accountSubject, mayCreateTokens, planExtraRoles, planRole } from '../rbac.js';
import { federatedSubject, inspectorOf } from '../renewers/federated.js';
import { BINDINGS } from '../renewers/inspect.js';
import { digestOfSpec, type LinkSpec, type BoundRole } from '../spec.js';
import { type Draft, type DraftConsumer, linkLabels, workerOf } from './draft.js';
import { unique } from './objects.js';

export const ATTESTED_LINK = 'kubecred/attested-link';
export const ATTESTED_DIGEST = 'kubecred/attested-digest';

/** A renewer and the handles, which are replaced together. */
export interface Generation {
  readonly name: string;
  readonly renewer: Manifest;
  /** The anchor, or the handle of a rolling renewer's own tokens. */
  readonly renewerSecret: Manifest;
  /** One in each namespace that has a worker. */
  readonly handles: readonly Manifest[];
  readonly rights: readonly Manifest[];
}

export function remoteNamespaces({ mode, consumers }: LinkSpec): string[] {
  const bound = consumers.flatMap(({ rights }) => rights.flatMap(({ namespace }) => namespace ?? []));
  const own =
    mode === 'federated' ? [PUBLIC_NAMESPACE] : [...consumers.map((one) => one.remoteNamespace), RENEWER_NAMESPACE];
  return [...new Set([...own, ...bound])];
}

export function planWorker(draft: Draft, consumer: DraftConsumer): Manifest {
  const { name, namespace } = workerOf(consumer);
  return { apiVersion: 'v1', kind: 'ServiceAccount', metadata: planMetadata(name, namespace, linkLabels(draft)) };
}

/** Those that the link creates and deletes. */
export function planDedicatedWorkers(draft: Draft): Manifest[] {
  const dedicated = draft.mode === 'federated' ? [] : draft.consumers.filter(({ serviceAccount }) => !serviceAccount);
  return unique(dedicated.map((consumer) => planWorker(draft, consumer)));
}

function planRight(draft: Draft, consumer: DraftConsumer, { kind, name, namespace }: BoundRole): Manifest[] {
  const { subject } = consumer;
  const grants = kind === 'Role' ? { roles: [name] } : { clusterRoles: [name], clusterWide: !namespace };
  return planBindings(subject, namespace ?? consumer.remoteNamespace, grants, linkLabels(draft)).map((binding) => {
    const usual = binding.metadata.name;
    const words =
      subject.kind === 'User' ? [draft.name, consumer.for, name] : [usual.replace(/^(?:kubecred-)+|-\w+$/g, '')];
    // An existing account may have the same role from `issue` or another link, and must keep it when this link goes.
    return { ...binding, metadata: { ...binding.metadata, name: deriveName(words, [usual, draft.id]) } };
  });
}

/** The bindings of the consumer's rights, and its extra roles with theirs. */
export function planAccess(draft: Draft, consumer: DraftConsumer): Manifest[] {
  return [
    ...consumer.rights.flatMap((right) => planRight(draft, consumer, right)),
    ...planExtraRoles(draft, draft.id, consumer, consumer.subject).flatMap(({ right: { name, namespace }, rules }) =>
      planRole(planMetadata(name, namespace, linkLabels(draft)), consumer.subject, rules),
    ),
  ];
}

/**
 * What the remote's administrator last applied, on a Role, which not even `edit` can write. The same Role allows
 * reading the remote's CA bundle. A federated link's inspector can also list bindings.
 */
export function planAttestation(draft: Draft): [role: Manifest, ...bindings: Manifest[]] {
  const isFederated = draft.mode === 'federated';
  const metadata = planMetadata(baseName(draft), isFederated ? PUBLIC_NAMESPACE : RENEWER_NAMESPACE, linkLabels(draft));
  const annotations = { [ATTESTED_LINK]: formatLinkRef(draft), [ATTESTED_DIGEST]: digestOfSpec(draft) };
  const rules = [{ apiGroups: [''], resources: ['configmaps'], resourceNames: [ROOT_CA_CONFIG_MAP], verbs: ['get'] }];
  const role = { apiVersion: RBAC_API, kind: 'Role', metadata: { ...metadata, annotations }, rules };
  if (!isFederated) return [role];
  const subjects = draft.consumers.map(({ subject }) => subject);
  const inspector = federatedSubject(draft, inspectorOf(draft), draft.issuer ?? '');
  const mayList = planRole(planMetadata(metadata.name, undefined, linkLabels(draft)), inspector, [
    { apiGroups: [RBAC_GROUP], resources: BINDINGS, verbs: ['list'] },
  ]);
  return [role, planBinding(metadata, { kind: 'Role', name: metadata.name }, subjects), ...mayList];
}

/**
 * It is random. With an RSA signing key, an anchor that is recreated under an old name holds the old token, and a
 * RoleBinding that names an old account would revive whatever that account's tokens could do.
 */
export function createGenerationSuffix(): string {
  return randomBytes(5).toString('hex');
}

/** The renewer can also mint for `leaving`, workers that the saved record still names. */
export function planGeneration(draft: Draft, name: string, leaving: readonly ServiceAccountName[] = []): Generation {
  const labels = { ...linkLabels(draft), [GENERATION_LABEL]: name.slice(name.lastIndexOf('-') + 1) };
  const metadata = planMetadata(name, RENEWER_NAMESPACE, labels);
  const renewer = { name, namespace: RENEWER_NAMESPACE };
  const workers = draft.consumers.map(workerOf);
  const namespaces = [...new Set(workers.map(({ namespace }) => namespace))];
  const isRolling = draft.mode === 'rolling';
  const mayMint = (namespace: string): Manifest[] => {
    const accounts = [...workers, ...leaving, renewer].filter((account) => account.namespace === namespace);
    const rule = mayCreateTokens(accounts.map((account) => account.name));
    return planRole(planMetadata(name, namespace, labels), accountSubject(renewer), [rule]);
  };
  const mayReadAuthority = planBinding({ ...metadata, name: `${name}-ca` }, { kind: 'Role', name: baseName(draft) }, [
    accountSubject(renewer),
  ]);
  // It is not listed in the account's `secrets`, which would let the cleaner of unused tokens invalidate it.
  const anchor = {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { ...metadata, annotations: { 'kubernetes.io/service-account.name': name } },
    type: 'kubernetes.io/service-account-token',
  };
  return {
    name,
    renewer: { apiVersion: 'v1', kind: 'ServiceAccount', metadata },
    renewerSecret: isRolling ? planHandle(name, RENEWER_NAMESPACE, labels) : anchor,
    handles: namespaces.map((namespace) => planHandle(name, namespace, labels)),
    rights: [...namespaces.flatMap(mayMint), ...(isRolling ? mayMint(RENEWER_NAMESPACE) : []), mayReadAuthority],
  };
}

export function objectsOf({ renewer, renewerSecret, handles, rights }: Generation): Manifest[] {
  return [renewer, renewerSecret, ...handles, ...rights];
}

// What an administrator decides about a link. A Link resource, a record and the flags of `link add` all give one.
import { createHash } from 'node:crypto';
import * as v from 'valibot';
import { type Grants, type Labels, MANAGED_BY } from '../kube/manifests.js';
import { CONSUMER_NAMES } from './consumers/names.js';
import { named, secretLabelsField } from './fields.js';
import type { LinkRef } from './names.js';

export const RENEWER_MODES = ['anchor', 'rolling', 'federated'] as const;
export const MAX_CONSUMERS = 32;

/** One role, bound in one namespace of the remote or, without `namespace`, in all. */
export const boundRoleSchema = v.strictObject({
  kind: v.picklist(['Role', 'ClusterRole']),
  name: named('segment'),
  namespace: v.optional(named('label')),
  /** What the role allows, if it is one that kubecred made. */
  allows: v.optional(v.string()),
});

/** A permission that only `right` gives. Asking for it shows whether the binding still works. */
const probeSchema = v.strictObject({
  right: boundRoleSchema,
  verb: v.string(),
  group: v.string(),
  resource: v.string(),
  name: v.optional(v.string()),
});

/** A program on the control plane. `namespace` and `name` are those of its Secret. */
export const consumerSchema = v.strictObject({
  for: v.picklist(CONSUMER_NAMES),
  namespace: named('label'),
  name: named('subdomain'),
  labels: v.optional(secretLabelsField),
  project: v.optional(named('subdomain')),
  /** The token lifetime to ask for. */
  seconds: v.pipe(v.number(), v.integer(), v.minValue(600), v.maxValue(2 ** 31)),
  /** Where its worker account is, and the default namespace of its kubeconfig. */
  remoteNamespace: named('label'),
  /** An existing account, in place of a dedicated worker. */
  serviceAccount: v.optional(named('subdomain')),
  rights: v.array(boundRoleSchema),
  // `apply` works out the rest from the remote's roles.
  /** Roles that the program needs beside its rights. */
  extraRights: v.optional(v.array(boundRoleSchema)),
  probes: v.optional(v.array(probeSchema)),
  /** Needs of the program that its rights do not meet. */
  warnings: v.optional(v.array(v.string())),
});

export type RenewerMode = (typeof RENEWER_MODES)[number];
export type BoundRole = Readonly<v.InferOutput<typeof boundRoleSchema>>;
export type Probe = Readonly<v.InferOutput<typeof probeSchema>>;
export type Consumer = Readonly<v.InferOutput<typeof consumerSchema>>;

export interface RemoteAddress {
  readonly server: string;
  /** PEM. Absent, the system's roots apply. */
  readonly certificateAuthority?: string;
  readonly tlsServerName?: string;
}

export interface LinkSpec extends LinkRef, RemoteAddress {
  readonly mode: RenewerMode;
  /** Absent, there is one wherever the remote supports it. */
  readonly admissionPolicy?: boolean;
  /** Those of the Link. */
  readonly labels?: Labels;
  readonly annotations?: Labels;
  readonly consumers: readonly Consumer[];
}

/** What tells the consumers of a link apart. */
export function consumerKey({ namespace, name }: Pick<Consumer, 'namespace' | 'name'>): string {
  return `${namespace}/${name}`;
}

export function findConsumer<T extends Consumer>(among: readonly T[] | undefined, like: Consumer): T | undefined {
  return among?.find((candidate) => consumerKey(candidate) === consumerKey(like) && candidate.for === like.for);
}

export function describeRight({ kind, name, namespace, allows }: BoundRole): string {
  return `${kind}/${name} ${namespace ? `in ${namespace}` : 'cluster-wide'}${allows ? ` (${allows})` : ''}`;
}

export function hasRight(among: readonly BoundRole[], { kind, name, namespace }: BoundRole): boolean {
  return among.some((right) => right.kind === kind && right.name === name && right.namespace === namespace);
}

export function allRightsOf({ rights, extraRights = [] }: Consumer): BoundRole[] {
  return [...rights, ...extraRights];
}

export function uniqueRights(rights: readonly BoundRole[]): BoundRole[] {
  return [...new Map(rights.map((right) => [describeRight(right), right])).values()];
}

/** Equal for two consumers that have the same rights. */
export function rightsKey({ rights }: Consumer): string {
  return rights.map(describeRight).sort().join();
}

export function rightsOf({ roles = [], clusterRoles = [], clusterWide }: Grants, namespace: string): BoundRole[] {
  return [
    ...roles.map((name): BoundRole => ({ kind: 'Role', name, namespace })),
    ...clusterRoles.map((name): BoundRole => ({ kind: 'ClusterRole', name, ...(!clusterWide && { namespace }) })),
  ];
}

// A GitOps tool prunes an object that has its tracking labels and is not in git.
const NOT_PASSED_ON =
  /^(?:app\.kubernetes\.io\/instance$|kubecred\/|[^/]*(?:fluxcd\.io|argoproj\.io|helm\.sh|k14s\.io|applyset\.kubernetes\.io)\/)/;

/** The labels of a Link that its record and its consumers' Secrets get too. */
export function inheritedLabels({ labels = {} }: Pick<LinkSpec, 'labels'>): Labels {
  return Object.fromEntries(Object.entries(labels).filter(([key]) => key !== MANAGED_BY && !NOT_PASSED_ON.test(key)));
}

export function normalizeServer(server: string): string {
  return URL.parse(server)?.href.replace(/\/+$/, '') ?? server;
}

export function isSameServer(first: string, second: string): boolean {
  return normalizeServer(first) === normalizeServer(second);
}

/** Text that is equal for two specs that differ only in order and spelling, by the field of a Link. */
export function canonicalFields(spec: LinkSpec): Readonly<Record<string, string>> {
  const consumers = spec.consumers.map((consumer) => {
    const { seconds, project, remoteNamespace, serviceAccount, rights, labels = {} } = consumer;
    const lists = [rights.map(describeRight), Object.entries(labels).map((pair) => pair.join('='))];
    const sorted = lists.map((list) => [...new Set(list)].sort());
    const scalars = [consumerKey(consumer), consumer.for, seconds, project, remoteNamespace, serviceAccount];
    return JSON.stringify([...scalars, sorted]);
  });
  return {
    server: normalizeServer(spec.server),
    renewer: spec.mode,
    admissionPolicy: String(spec.admissionPolicy === true),
    consumers: consumers.sort().join('\n'),
  };
}

/** Who gets what. Remotes store it, so it must never change. The CA is left out, since a repair takes the context's. */
export function digestOfSpec(spec: LinkSpec): string {
  const text = JSON.stringify([spec.namespace, spec.name, canonicalFields(spec)]);
  return createHash('sha256').update(text).digest('hex');
}

// What an administrator decides about a link. A Link resource, a record and the flags of `link add` all give one.
import { createHash } from 'node:crypto';
import type { Labels } from '../kube/manifests.js';
import type { ConsumerName } from './consumers/index.js';
import type { LinkRef } from './names.js';

export const RENEWER_MODES = ['anchor', 'rolling', 'federated'] as const;
export const MAX_CONSUMERS = 32;

export type RenewerMode = (typeof RENEWER_MODES)[number];

/** One role, bound in one namespace of the remote or, without `namespace`, in all. */
export interface Right {
  readonly kind: 'Role' | 'ClusterRole';
  readonly name: string;
  readonly namespace?: string;
}

/** A program on the control plane. `namespace` and `name` are those of its Secret. */
export interface Consumer {
  readonly for: ConsumerName;
  readonly namespace: string;
  readonly name: string;
  readonly labels?: Labels;
  readonly project?: string;
  /** The token lifetime to ask for. */
  readonly seconds: number;
  /** Where its worker account is, and the default namespace of its kubeconfig. */
  readonly remoteNamespace: string;
  /** An existing account, in place of a dedicated worker. */
  readonly serviceAccount?: string;
  readonly rights: readonly Right[];
}

export interface RemoteAddress {
  readonly server: string;
  /** PEM. Absent, the system's roots apply. */
  readonly certificateAuthority?: string;
  readonly tlsServerName?: string;
}

export interface LinkSpec extends LinkRef, RemoteAddress {
  readonly mode: RenewerMode;
  readonly admissionPolicy: boolean;
  readonly consumers: readonly Consumer[];
}

/** What tells the consumers of a link apart. */
export function consumerKey({ namespace, name }: Pick<Consumer, 'namespace' | 'name'>): string {
  return `${namespace}/${name}`;
}

export function findConsumer<T extends Consumer>(among: readonly T[] | undefined, like: Consumer): T | undefined {
  return among?.find((candidate) => consumerKey(candidate) === consumerKey(like) && candidate.for === like.for);
}

export function describeRight({ kind, name, namespace }: Right): string {
  return `${kind}/${name} ${namespace ? `in ${namespace}` : 'cluster-wide'}`;
}

export function uniqueRights(rights: readonly Right[]): Right[] {
  return [...new Map(rights.map((right) => [describeRight(right), right])).values()];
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
    return JSON.stringify([
      consumerKey(consumer),
      consumer.for,
      seconds,
      project,
      remoteNamespace,
      serviceAccount,
      sorted,
    ]);
  });
  return {
    server: normalizeServer(spec.server),
    renewer: spec.mode,
    admissionPolicy: String(spec.admissionPolicy),
    consumers: consumers.sort().join('\n'),
  };
}

/** Who gets what. Remotes store it, so it must never change. The CA is left out, since a repair takes the context's. */
export function digestOf(spec: LinkSpec): string {
  const text = JSON.stringify([spec.namespace, spec.name, canonicalFields(spec)]);
  return createHash('sha256').update(text).digest('hex');
}

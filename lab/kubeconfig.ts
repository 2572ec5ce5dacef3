import { stringify } from 'yaml';
import type { KeyPair } from '../src/pki/create.js';

/** Fields as a kubeconfig spells them. `undefined` leaves one out. */
export type Fields = Readonly<Record<string, unknown>>;

export interface KubeconfigParts {
  readonly cluster?: Fields;
  readonly user?: Fields;
  readonly namespace?: string;
  /** Of the context, its cluster and its user. "lab" by default. */
  readonly name?: string;
}

/** A kubeconfig with one context for each argument. The first is current. */
export function kubeconfigText(...contexts: readonly KubeconfigParts[]): string {
  const named = contexts.map((parts) => ({ ...parts, name: parts.name ?? 'lab' }));
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': named[0]?.name,
    contexts: named.map(({ name, namespace }) => ({ name, context: { cluster: name, user: name, namespace } })),
    clusters: named.map(({ name, cluster = {} }) => ({ name, cluster })),
    users: named.map(({ name, user = {} }) => ({ name, user })),
  };
  return stringify(config, { version: '1.1', lineWidth: 0, aliasDuplicateObjects: false });
}

/** The `user` of a kubeconfig that presents this certificate. */
export function certificateUser({ cert, key }: KeyPair): Fields {
  return { 'client-certificate-data': btoa(cert), 'client-key-data': btoa(key.reveal()) };
}

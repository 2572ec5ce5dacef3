// An app acts as the shell that ran `agent env` for it. That shell's secrets, such as cloud keys, stay in memory.
import { createHmac } from 'node:crypto';
import { KubecredError } from '../../core/error.js';
import { isSecretVariable, sortVariables, type Variables } from '../identity.js';
import type { StoredIdentity } from './state.js';

function digestOf(variables: Variables, seed: string): string {
  return createHmac('sha256', seed).update(JSON.stringify(variables)).digest('base64url');
}

export function storeIdentity(variables: Variables, seed: string): StoredIdentity {
  const entries = Object.entries(variables);
  return {
    variables: Object.fromEntries(entries.filter((entry) => !isSecretVariable(...entry))),
    withheld: entries.filter((entry) => isSecretVariable(...entry)).map(([name]) => name),
    digest: digestOf(variables, seed),
  };
}

/** After a restart, the secrets are taken from the agent's own variables, but only if they are the same. */
export function restoreIdentity(
  { variables, withheld, digest }: StoredIdentity,
  seed: string,
  own: Variables,
): Variables | KubecredError {
  const secrets = withheld.map((name) => [name, own[name] ?? ''] as const);
  const restored = sortVariables([...Object.entries(variables), ...secrets]);
  if (digestOf(restored, seed) === digest) return restored;
  const summary = `the agent has restarted without the values of ${withheld.join(', ')} that this app was given`;
  return new KubecredError('agent-environment-differs', summary, {
    evidence: ['Such values are never stored, and others could log in as someone else'],
    fix: 'In a shell that has the right values, run "kubecred agent env" for this app again.',
  });
}

// An app acts as the shell that ran `agent env` for it. That shell's secrets, such as cloud keys, stay in memory.
import { createHmac } from 'node:crypto';
import { KubecredError } from '../../core/error.js';
import { redact } from '../../core/redact.js';
import { listNames } from '../../core/text.js';
import { namesAPath, sortVariables, type Variables } from '../environment.js';
import type { StoredIdentity } from './state.js';

export interface AppIdentity {
  readonly variables: Variables;
  /** The names whose values were lost in a restart. */
  readonly missing: readonly string[];
  /** Set if a cloud's secret is among them. */
  readonly refused?: KubecredError;
}

// The variables whose names say whether they hold a secret. Of any other, only a digest is stored.
const CLOUD_PREFIXES =
  'AWS BOTO CLOUDSDK GOOGLE GCLOUD GCE AZURE AZURESUBSCRIPTION AAD ARM ACTIONS_ID_TOKEN DIGITALOCEAN OCI TELEPORT RANCHER VAULT';
const CLOUD = new RegExp(
  `^(?:${CLOUD_PREFIXES.replaceAll(' ', '|')})_|^(?:HOME|USERPROFILE|XDG_\\w+_HOME|KUBECACHEDIR|DEFAULT_ROLE)$`,
);
const SYSTEM =
  /^(?:PATH|PWD|USER|LOGNAME|SHELL|LANG|LC_\w+|TZ|TMPDIR|XDG_\w+|(?:WAYLAND_)?DISPLAY|XAUTHORITY|SSH_AUTH_SOCK|SSH_AGENT_PID|SESSION_MANAGER|DBUS_SESSION_BUS_ADDRESS)$/;
const NAMES_A_SECRET = /SECRET|TOKEN|PASS|KEY|CREDENTIAL|AUTH|COOKIE|_PIN$/i;

function digestOf(value: unknown, seed: string): string {
  return createHmac('sha256', seed).update(JSON.stringify(value)).digest('base64url');
}

function isSecret([name, value]: readonly [string, string]): boolean {
  return (NAMES_A_SECRET.test(name) && !namesAPath(name)) || redact(value) !== value;
}

export function storeIdentity(variables: Variables, seed: string): StoredIdentity {
  const entries = Object.entries(variables);
  const cloud = entries.filter(([name]) => CLOUD.test(name));
  const rest = entries.filter(([name]) => !CLOUD.test(name));
  return {
    variables: Object.fromEntries(cloud.filter((entry) => !isSecret(entry))),
    withheld: cloud.filter(isSecret).map(([name]) => name),
    digest: digestOf(sortVariables(cloud), seed),
    system: Object.fromEntries(rest.filter(([name]) => SYSTEM.test(name))),
    others: Object.fromEntries(
      rest.filter(([name]) => !SYSTEM.test(name)).map((entry) => [entry[0], digestOf(entry, seed)]),
    ),
  };
}

export function environmentDiffersError(names: readonly string[]): KubecredError {
  const summary = `the agent has restarted without the values of ${listNames(names)} that this app was given`;
  return new KubecredError('agent-environment-differs', summary, {
    evidence: ['Such values are never stored, and others could log in as someone else'],
    fix: 'In a shell that has the right values, run "kubecred agent env" for this app again. It keeps its limits.',
  });
}

/** After a restart, what was not stored is taken from the agent's own variables, but only if it is the same. */
export function restoreIdentity(stored: StoredIdentity, seed: string, own: Variables): AppIdentity {
  const { withheld, system = {}, others } = stored;
  const ownValue = (name: string): [string, string] => [name, own[name] ?? ''];
  const cloud = sortVariables([...Object.entries(stored.variables), ...withheld.map(ownValue)]);
  const lost = digestOf(cloud, seed) === stored.digest ? [] : withheld;
  const differs = (name: string): boolean => others !== undefined && digestOf(ownValue(name), seed) !== others[name];
  // Format 2 kept only the clouds' variables, and the rest was the agent's own.
  const names = others ? Object.keys(others) : Object.keys(own).filter((name) => !CLOUD.test(name));
  const rest = names.filter((name) => !differs(name)).map(ownValue);
  return {
    variables: sortVariables(Object.entries({ ...Object.fromEntries(rest), ...system, ...cloud })),
    missing: [...lost, ...names.filter(differs)],
    refused: lost.length > 0 ? environmentDiffersError(lost) : undefined,
  };
}

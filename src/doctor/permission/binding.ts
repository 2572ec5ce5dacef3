import { commandFor, type Machine } from '../../core/shell-command.js';
import { parseServiceAccountUser } from '../../kube/names.js';
import { describeDangers } from './danger.js';
import { formatResource, type Right } from './right.js';

export interface NeededRight {
  readonly right: Right;
  /** Absent for a right across the cluster. */
  readonly namespace?: string;
  /** Limits the right to one object. */
  readonly name?: string;
}

function subjectFlag(username: string): string {
  const account = parseServiceAccountUser(username);
  return account ? `--serviceaccount=${account.namespace}:${account.name}` : `--user=${username}`;
}

function objectName(...words: readonly string[]): string {
  const name = words.join('-').toLowerCase().replace('system:serviceaccount:', '').replaceAll('*', 'all');
  return (name.match(/[a-z\d]+/g) ?? []).join('-').slice(0, 200);
}

/** The commands that grant exactly one right, in one namespace or else across the cluster. */
export function grantCommands(
  host: Machine,
  username: string,
  right: Right,
  namespace?: string,
  resourceName?: string,
): string {
  const kind = namespace ? 'role' : 'clusterrole';
  const name = objectName(username, right.verb, formatResource(right), resourceName ?? '');
  const scope = namespace ? [`--namespace=${namespace}`] : [];
  const rule = [
    `--verb=${right.verb}`,
    `${right.resource.startsWith('/') ? '--non-resource-url' : '--resource'}=${formatResource(right)}`,
    ...(resourceName ? [`--resource-name=${resourceName}`] : []),
  ];
  return [
    `  ${commandFor(host, 'kubectl', 'create', kind, name, ...scope, ...rule)}`,
    `  ${commandFor(host, 'kubectl', 'create', `${kind}binding`, name, ...scope, `--${kind}=${name}`, subjectFlag(username))}`,
  ].join('\n');
}

/** The commands that grant exactly these rights, each at its own scope, and a sentence for each danger in that. */
export function grantAll(host: Machine, username: string, needs: readonly NeededRight[]): string {
  // One command gives each of its verbs on each of its resources, so it has only one resource.
  const roles = new Map<string, NeededRight & { verbs: Set<string> }>();
  for (const need of needs) {
    const key = JSON.stringify([need.namespace, formatResource(need.right), need.name]);
    roles.set(key, { ...need, verbs: (roles.get(key)?.verbs ?? new Set<string>()).add(need.right.verb) });
  }
  const commands = Array.from(roles.values(), ({ right, verbs, namespace, name }) =>
    grantCommands(host, username, { ...right, verb: [...verbs].sort().join(',') }, namespace, name),
  );
  return [...commands, ...describeDangers(needs.map(({ right }) => right))].join('\n');
}

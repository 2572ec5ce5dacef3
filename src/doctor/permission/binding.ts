import { commandFor, type Machine } from '../../core/text.js';
import { formatResource, type Right } from './right.js';

function subjectFlag(username: string): string {
  const account = /^system:serviceaccount:([^:]+:[^:]+)$/.exec(username)?.[1];
  return account ? `--serviceaccount=${account}` : `--user=${username}`;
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

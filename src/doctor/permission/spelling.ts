// An authorizer answers for any word, and a role can be created for any word, so a typing error has to be caught first.
import { commandFor, type Machine } from '../../core/shell-command.js';
import { quote } from '../../core/text.js';
import { editDistance, nearestName } from '../../core/nearest.js';
import { failure, type Result } from '../result.js';
import type { ServedResource } from './discovery.js';
import { formatResource, type Right } from './right.js';

const VERBS =
  'get list watch create update patch delete deletecollection use bind escalate impersonate approve sign attest proxy *'.split(
    ' ',
  );
const PATH_VERBS = 'get post put patch delete head options *'.split(' ');
/** kubectl's commands and everyday words, with the verb that each needs. */
const SYNONYMS = new Map(
  Object.entries({
    apply: 'patch',
    edit: 'patch',
    replace: 'update',
    write: 'update',
    describe: 'get',
    read: 'get',
    view: 'get',
    remove: 'delete',
    add: 'create',
    post: 'create',
    put: 'update',
    run: 'create',
  }),
);
const POD_COMMANDS = new Map(
  Object.entries({
    exec: 'create:pods/exec',
    attach: 'create:pods/attach',
    logs: 'get:pods/log',
    log: 'get:pods/log',
    'port-forward': 'create:pods/portforward',
  }),
);
// The kubelet asks about these, and no API lists them.
const UNLISTED_SUBRESOURCES = new Set([
  'finalizers',
  'metrics',
  'stats',
  'log',
  'spec',
  'pods',
  'configz',
  'healthz',
  'checkpoint',
]);

function didYouMean(host: Machine, meant: string): string {
  return `Did you mean ${meant}?\n  ${commandFor(host, `--can-i=${meant}`)}`;
}

export function isStandardVerb({ verb, resource }: Right): boolean {
  return (resource.startsWith('/') ? PATH_VERBS : VERBS).includes(verb);
}

/** Operators define verbs of their own, so only one that is close to a standard verb is refused. */
export function misspelledVerb(right: Right, host: Machine): Result | undefined {
  if (isStandardVerb(right)) return undefined;
  const isPath = right.resource.startsWith('/');
  const nearest = (isPath ? PATH_VERBS : VERBS).find(
    (verb) => verb !== '*' && editDistance(verb, right.verb) <= (verb.length > 4 ? 2 : 1),
  );
  const verb = (isPath ? undefined : SYNONYMS.get(right.verb)) ?? nearest;
  const meant = POD_COMMANDS.get(right.verb) ?? (verb && `${verb}:${formatResource(right)}`);
  return meant
    ? failure('verb-unknown', `Kubernetes has no verb ${quote(right.verb)}`, { fix: didYouMean(host, meant) })
    : undefined;
}

export function unknownResource(right: Right, served: readonly string[], host: Machine): Result {
  const resource = nearestName(
    right.resource,
    served.filter((name) => !name.includes('/')),
  );
  const meant =
    POD_COMMANDS.get(right.resource) ?? (resource && `${right.verb}:${formatResource({ ...right, resource })}`);
  const lookUp = 'Look up its name, and check that its CRD is installed:\n  kubectl api-resources';
  return failure('resource-unknown', `the server has no resource ${quote(formatResource(right))}`, {
    fix: meant ? didYouMean(host, meant) : lookUp,
  });
}

export function unknownSubresource(
  right: Right,
  { resource, subresources }: ServedResource,
  host: Machine,
): Result | undefined {
  const { subresource } = right;
  if (
    !subresource ||
    subresources.includes(subresource) ||
    (UNLISTED_SUBRESOURCES.has(subresource) && (resource === 'nodes' || subresource === 'finalizers'))
  )
    return undefined;
  const nearest = nearestName(subresource, subresources);
  if (!nearest) return undefined;
  return failure('resource-unknown', `${resource} has no subresource ${quote(subresource)}`, {
    fix: didYouMean(host, `${right.verb}:${formatResource({ ...right, subresource: nearest })}`),
  });
}

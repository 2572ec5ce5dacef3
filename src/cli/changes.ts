// What `run` says at exit of the changes that a limited or recorded command made.
import { listNames, printable, quote } from '../core/text.js';
import type { RecordedWrite } from '../gateway/policy/journal.js';
import { resourceOf } from '../kube/rbac.js';

const MAX_LINES = 8;
const MAX_NAMES = 4;

const DONE: Readonly<Record<string, string>> = {
  create: 'created',
  update: 'changed',
  patch: 'changed',
  delete: 'deleted',
  deletecollection: 'deleted a collection of',
};

function describeAction(change: RecordedWrite): string {
  const isStream = /^(?:exec|attach|portforward|proxy)$/.test(change.subresource);
  const verb = isStream ? 'opened' : (DONE[change.verb] ?? change.verb);
  return `${change.isCertain ? '' : 'may have '}${verb} ${printable(resourceOf(change))}`;
}

/** One line for each kind of change in each place. */
export function formatChanges(changes: readonly RecordedWrite[]): string {
  const hasManyContexts = changes.some(({ context }) => context !== changes[0]?.context);
  const groups = new Map<string, { action: string; place: string; names: Set<string> }>();
  for (const change of changes) {
    const { namespace, context, name } = change;
    const action = describeAction(change);
    const place = (namespace && ` in ${quote(namespace)}`) + (hasManyContexts ? ` on ${quote(context)}` : '');
    const group = groups.get(action + place) ?? { action, place, names: new Set() };
    groups.set(action + place, group);
    if (name) group.names.add(name);
  }
  const lines = [...groups.values()].map(
    ({ action, place, names }) => `  ${action}${names.size > 0 ? ` ${listNames(names, MAX_NAMES)}` : ''}${place}`,
  );
  const more = lines.length > MAX_LINES ? [`  and ${lines.length - MAX_LINES} more kinds of change`] : [];
  const where = hasManyContexts ? '' : ` on ${quote(changes[0]?.context ?? '')}`;
  return [`What the command changed${where}:`, ...lines.slice(0, MAX_LINES), ...more].join('\n');
}

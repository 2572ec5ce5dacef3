// Tools write to the first file of KUBECONFIG, and in a shell that points at the agent that is the agent's kubeconfig.
// `findDifferences` says what they changed there, and what the same change would be in the sources.
import { isMapping } from '../../core/encoding.js';
import { KubecredError } from '../../core/error.js';
import { quote, shellCommand } from '../../core/text.js';
import type { Kubeconfig } from '../../kubeconfig/load.js';
import { ENTRY_PREFIX } from '../../kubeconfig/marker.js';
import type { KubeconfigFile } from '../../kubeconfig/parse.js';
import { contextBehind } from '../contexts.js';
import { SECRET_PREFIX } from '../secrets.js';
import { runsCallerScript, SCRIPT_ENV } from './caller.js';
import {
  entriesOf,
  type Fields,
  isSameEntry,
  type Kind,
  listAt,
  patchEntry,
  withAbsolutePaths,
  withoutEmpty,
} from './entries.js';
import { authorityDigest, parseRecord, type WriteRecord } from './record.js';

/** One entry of a source as it has to become. */
export interface Move {
  readonly file: string;
  readonly kind: Kind;
  readonly name: string;
  /** Absent if the entry is to be removed. */
  readonly fields?: Fields;
  /** For a context that replaces the source's current one. */
  readonly becomesCurrent?: boolean;
}

export interface Difference {
  readonly kind: Kind;
  /** In the agent's kubeconfig. */
  readonly name: string;
  readonly change: 'added' | 'changed' | 'deleted' | 'renamed';
  /** For a renamed context, its name in the source. */
  readonly from?: string;
  /** For a cluster or user of the agent's own, the fields that were set on it. */
  readonly edits?: Fields;
  /** For a context, whether it leads to a cluster that is not the agent. */
  readonly bypasses?: boolean;
  readonly moves: readonly Move[];
}

function clusterEdits(fields: Fields, server: string, record: WriteRecord): Fields {
  const ca = fields['certificate-authority-data'];
  return withoutEmpty({
    ...fields,
    extensions: undefined,
    server: fields.server !== server && fields.server,
    'certificate-authority-data': authorityDigest(ca) !== record.authority && ca,
  });
}

function userEdits(fields: Fields): Fields {
  const { token, exec } = fields;
  const env = listAt(exec, 'env').filter(({ name, value }) => name !== SCRIPT_ENV.name || value !== SCRIPT_ENV.value);
  return withoutEmpty({
    ...fields,
    token: !String(token).startsWith(SECRET_PREFIX) && token,
    exec: isMapping(exec) && { ...(!runsCallerScript(exec) && exec), env },
  });
}

/** Returns nothing if the sources have this already. `update` is given the entry that they have. */
function moveOf(source: Kubeconfig, kind: Kind, name: string, update: (before: Fields) => Fields): Move | undefined {
  const file = source[`${kind}s`].get(name)?.file ?? source.files[0]?.file ?? source.location.paths[0] ?? '';
  const holder = source.files.find((each) => each.file === file);
  const before = entriesOf(holder, kind).get(name);
  const fields = update(before ?? {});
  return before && isSameEntry(before, fields, file) ? undefined : { file, kind, name, fields };
}

/** A context that a tool wrote, with the cluster and the user that it wrote for it. */
function contextDifference(name: string, exported: KubeconfigFile, source: Kubeconfig): Difference | undefined {
  const written = withoutEmpty(entriesOf(exported, 'context').get(name) ?? {});
  const given = exported.contexts.get(name)?.fields;
  if (!given || (given.cluster === ENTRY_PREFIX + name && given.user === given.cluster)) return undefined;
  const inSource = (kind: 'cluster' | 'user'): string | undefined => {
    const behind = contextBehind(given[kind]);
    return behind === undefined ? given[kind] : source.contexts.get(behind)?.fields[kind];
  };
  const [cluster, user] = [inSource('cluster'), inSource('user')];
  // A copy goes when the context that it was made from does.
  if (cluster === undefined || user === undefined) return undefined;
  const before = source.contexts.get(name)?.fields;
  const moves = (['cluster', 'user'] as const).flatMap((kind) => {
    const fields = contextBehind(given[kind]) === undefined && entriesOf(exported, kind).get(given[kind]);
    const update = (): Fields => withoutEmpty(withAbsolutePaths(fields || {}, exported.file));
    return (fields && moveOf(source, kind, given[kind], update)) || [];
  });
  // A namespace alone is a choice, and stays out of the source.
  const own =
    (before?.cluster !== cluster || before.user !== user) &&
    moveOf(source, 'context', name, (fields) => withoutEmpty({ ...fields, ...written, cluster, user }));
  if (own) moves.push(own);
  const bypasses = contextBehind(given.cluster) === undefined;
  return moves.length > 0
    ? { kind: 'context', name, change: before ? 'changed' : 'added', bypasses, moves }
    : undefined;
}

function contextDifferences(exported: KubeconfigFile, source: Kubeconfig, record?: WriteRecord): Difference[] {
  const written = [...exported.contexts.keys()].flatMap((name) => contextDifference(name, exported, source) ?? []);
  const deleted = new Map<string, Move>();
  for (const { context: name } of record?.offered ?? []) {
    const file = !exported.contexts.has(name) && source.contexts.get(name)?.file;
    if (file) deleted.set(name, { file, kind: 'context', name });
  }
  const withRenames = written.map((difference): Difference => {
    const from = contextBehind(exported.contexts.get(difference.name)?.fields.cluster ?? '') ?? '';
    const removal = deleted.get(from);
    if (!removal) return difference;
    deleted.delete(from);
    const becomesCurrent = source.currentContext === from;
    const moves = difference.moves.map((move) => (move.kind === 'context' ? { ...move, becomesCurrent } : move));
    return { ...difference, change: 'renamed', from, moves: [...moves, removal] };
  });
  const removals = [...deleted].map(([name, move]): Difference => {
    return { kind: 'context', name, change: 'deleted', moves: [move] };
  });
  return [...withRenames, ...removals];
}

/** Changes to the agent's own entries, and entries that no context uses. */
function entryDifferences(
  kind: 'cluster' | 'user',
  exported: KubeconfigFile,
  source: Kubeconfig,
  record?: WriteRecord,
): Difference[] {
  const used = new Set([...exported.contexts.values()].map(({ fields }) => fields[kind]));
  const servers = new Map(record?.offered.map(({ context, server }) => [context, server]));
  const differenceOf = (name: string, sourceName: string, set: Fields, edits?: Fields): Difference[] => {
    const changes = withAbsolutePaths(set, exported.file);
    const move = moveOf(source, kind, sourceName, (before) => patchEntry(before, changes));
    const change = source[`${kind}s`].has(sourceName) ? 'changed' : 'added';
    return move ? [{ kind, name, change, edits, moves: [move] }] : [];
  };
  return [...entriesOf(exported, kind)].flatMap(([name, fields]) => {
    const behind = contextBehind(name);
    if (behind === undefined) return used.has(name) ? [] : differenceOf(name, name, withoutEmpty(fields));
    const [server, sourceName] = [servers.get(behind), source.contexts.get(behind)?.fields[kind]];
    if (!record || server === undefined || !sourceName) return [];
    const edits = kind === 'cluster' ? clusterEdits(fields, server, record) : userEdits(fields);
    return Object.keys(edits).length > 0 ? differenceOf(name, sourceName, edits, edits) : [];
  });
}

/** The current context and the namespaces are choices, not differences. Nor is anything that the sources have too. */
export function findDifferences(exported: KubeconfigFile, source: Kubeconfig): Difference[] {
  const record = parseRecord(exported);
  return [
    ...contextDifferences(exported, source, record),
    ...entryDifferences('cluster', exported, source, record),
    ...entryDifferences('user', exported, source, record),
  ];
}

/** Such as `the user "ops" was changed`. */
export function describeDifference({ kind, name, change, from }: Difference): string {
  return `the ${kind} ${from === undefined ? `${quote(name)} was ${change}` : `${quote(from)} was renamed to ${quote(name)}`}`;
}

export function differenceWarning(difference: Difference, exported: KubeconfigFile): KubecredError {
  const { kind, name, change, bypasses, edits, moves } = difference;
  const own = ENTRY_PREFIX + name;
  const effect =
    (bypasses && 'This context does not go through the agent') ||
    (edits && `kubectl uses ${Object.keys(edits).join(' and ')} towards the agent, and not towards the cluster`) ||
    (kind !== 'context' && `No context uses this ${kind}, so it has no effect`) ||
    'Programs that read the source do not see this';
  const undo = `\nTo get the context back instead:\n  ${shellCommand('kubectl', 'config', 'set-context', name, '--cluster', own, '--user', own)}`;
  const summary = `${describeDifference(difference)} in the agent's kubeconfig, and not in its source`;
  return new KubecredError(bypasses ? 'agent-bypassed' : 'agent-kubeconfig-differs', summary, {
    origin: exported[`${kind}s`].get(name)?.originOf() ?? { file: exported.file },
    evidence: [effect, ...new Set(moves.map(({ file }) => `The source is ${file}`))],
    fix: `Move the change to the source:\n  kubecred doctor --fix${change === 'deleted' ? undo : ''}`,
  });
}

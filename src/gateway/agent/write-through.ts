// Tools write to the first file of KUBECONFIG, and in a shell that points at the agent that is the agent's. What they
// write there is carried to the sources, and the agent then makes its file from the sources alone.
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { KubecredError, toKubecredError } from '../../core/error.js';
import { ifPossible } from '../../core/files.js';
import { ensurePrivateFolder, writePrivate } from '../../core/private-folder.js';
import { shellCommand } from '../../core/shell-command.js';
import { quote } from '../../core/text.js';
import type { Kubeconfig } from '../../kubeconfig/load.js';
import type { KubeconfigFile } from '../../kubeconfig/parse.js';
import { loadOriginals } from '../sources.js';
import { type Baseline, baselineNameIn, listOffered, loadBaseline, saveBaseline } from './baselines.js';
import { parseChoiceRecord } from './choices.js';
import { KINDS, withoutEmpty } from './entries.js';
import { type Merge, mergeEdits } from './merge.js';
import { createHider, type Entries, hasPlaceholder, mapValues, type Mirror, mirrorOf } from './mirror.js';
import { prepareRewrite } from './overlap.js';
import { editSources } from './source-edit.js';
import type { AgentPaths } from './state.js';
import { entryIn, readToolEdits, type ToolEdits } from './tool-edits.js';

export interface WriteThrough {
  /** Set if an edit is not in the sources. Its contexts must be refused, and the file must stay as it is. */
  readonly failure?: { readonly error: KubecredError; readonly contexts: ReadonlySet<string> };
  /** Set if both files had changed the same value. */
  readonly conflict?: KubecredError;
  /** Writes the edits again if a kubectl that had read a source just before has undone them. */
  readonly rewrite?: () => Promise<void>;
}

interface Places {
  readonly paths: AgentPaths;
  readonly sources: readonly string[];
  readonly seed: string;
  /** Why the sources must not be written at present, as when a command has emptied one in order to fill it. */
  readonly obstacle?: KubecredError;
}

function modifiedAt(file: string): number {
  return ifPossible(() => statSync(file).mtimeMs) ?? 0;
}

function hideEdits({ current, context, cluster, user }: ToolEdits, seed: string): Mirror {
  const hide = createHider(seed);
  return { current, context, cluster: mapValues(cluster, hide), user: mapValues(user, hide) };
}

/**
 * For a file that names no baseline: one that a tool replaced whole, or one of an earlier kubecred, whose record says
 * which values followed the sources. Nothing counts as removed from it.
 */
function assumeBaseline(file: KubeconfigFile, now: Mirror, isToolLater: boolean): Baseline {
  const record = parseChoiceRecord(file);
  const followed = new Map(record?.namespaces.map(({ context, value }) => [context, value]));
  const contexts = Object.entries(now.context).map(([name, fields]) => {
    const namespace =
      followed.get(name) ?? (record || isToolLater ? fields.namespace : file.contexts.get(name)?.fields.namespace);
    return [name, withoutEmpty({ ...fields, namespace })];
  });
  const isChosen = file.currentContext && (record || isToolLater);
  return {
    version: 1,
    current: isChosen ? (record?.['current-context'] ?? now.current) : file.currentContext,
    cluster: {},
    user: {},
    context: Object.fromEntries(contexts),
    offered: listOffered(now.context, new Map(record?.offered?.map(({ context, server }) => [context, server]))),
    authority: record?.authority,
  };
}

function withoutRemovals(edits: ToolEdits, baseline: Baseline): ToolEdits {
  const real = (entries: Entries): Entries =>
    Object.fromEntries(Object.entries(entries).filter(([, fields]) => !hasPlaceholder(fields)));
  return {
    ...edits,
    cluster: real(edits.cluster),
    user: real(edits.user),
    context: { ...baseline.context, ...edits.context },
  };
}

/** The contexts whose cluster, user or namespace the tool changed, and the one that it chose. */
function affectedContexts(base: Mirror, tool: Mirror, { patches }: ToolEdits): Set<string> {
  const differs = (kind: (typeof KINDS)[number], name: unknown): boolean =>
    !isDeepStrictEqual(entryIn(base[kind], String(name)), entryIn(tool[kind], String(name))) ||
    patches.some((patch) => patch.kind === kind && patch.name === name);
  const changed = Object.entries({ ...base.context, ...tool.context }).filter(
    ([name, { cluster, user }]) => differs('context', name) || differs('cluster', cluster) || differs('user', user),
  );
  return new Set([...changed.map(([name]) => name), ...(base.current === tool.current ? [] : [tool.current])]);
}

function checkWritable({ entries }: Merge): void {
  const edit = entries.find(({ fields }) => hasPlaceholder(fields));
  if (!edit) return;
  const summary = `the ${edit.kind} ${quote(edit.name)} is made from entries that only the agent can use`;
  throw new KubecredError('kubeconfig-not-editable', summary, { origin: { file: edit.file }, fix: '' });
}

function notWrittenError(cause: KubecredError, file: string): KubecredError {
  return new KubecredError('agent-write-failed', "a change to the agent's kubeconfig is not in your own kubeconfig", {
    origin: cause.origin,
    evidence: [`${cause.message} [${cause.code}]`],
    fix: `${cause.fix && `${cause.fix}\nThe agent then writes it by itself. `}To drop the change:\n  ${shellCommand('rm', file)}`,
  });
}

/** Keeps both versions, and says where. */
function saveConflict(file: KubeconfigFile, source: Kubeconfig, { folder }: AgentPaths): KubecredError {
  const kept = ensurePrivateFolder(join(folder, `conflict-${new Date().toISOString().replace(/[-:.]/g, '')}`));
  for (const [index, { document }] of [file, ...source.files].entries()) {
    writePrivate(join(kept, index === 0 ? 'agent' : `source-${index}`), document.text + document.rest);
  }
  return new KubecredError('agent-edits-conflict', "the same value was changed in your kubeconfig and in the agent's", {
    evidence: ['The later change is in use'],
    fix: `If you need the other, copy it from the files in ${kept}. Then remove that folder.`,
  });
}

/** Carries the edits that `file`, the shells' kubeconfig, has to the sources. */
export async function writeThrough(
  file: KubeconfigFile,
  { paths, sources, seed, obstacle }: Places,
): Promise<WriteThrough> {
  const name = baselineNameIn(file);
  const stored = name === undefined ? undefined : loadBaseline(paths, name);
  const isToolLater = sources.every((each) => modifiedAt(each) <= modifiedAt(file.file));
  let contexts = new Set(file.contexts.keys());
  try {
    let loading: Promise<Kubeconfig> | undefined;
    const load = (): Promise<Kubeconfig> => (loading ??= loadOriginals(sources));
    const base = stored ?? assumeBaseline(file, mirrorOf(await load(), seed), isToolLater);
    const written = readToolEdits(file, base, paths.placeholder);
    const edits = stored ? written : withoutRemovals(written, base);
    const tool = hideEdits(edits, seed);
    contexts = affectedContexts(base, tool, edits);
    if (contexts.size === 0 && KINDS.every((kind) => isDeepStrictEqual(base[kind], tool[kind]))) return {};

    if (obstacle) throw obstacle;
    const source = await load();
    const before = mirrorOf(source, seed);
    const merge = mergeEdits({ base, tool, source: before }, edits, source, isToolLater);
    checkWritable(merge);
    const conflict = merge.hasConflict ? saveConflict(file, source, paths) : undefined;
    await editSources(source, merge);
    // A tool that read the file before this may still write it back, and may undo this edit as it does.
    if (name !== undefined && stored) saveBaseline(paths, name, { ...stored, ...tool });
    const rewrite = prepareRewrite(sources, merge, (later) => {
      const mirror = mirrorOf(later, seed);
      // With no other change, undoing them was the purpose.
      return isDeepStrictEqual(mirror, before)
        ? undefined
        : mergeEdits({ base, tool, source: mirror }, edits, later, false);
    });
    return { conflict, rewrite };
  } catch (error) {
    return { failure: { error: notWrittenError(toKubecredError(error), file.file), contexts } };
  }
}

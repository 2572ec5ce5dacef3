// A shell that leaves the agent's kubeconfig stays on its context and namespace, so its choices go to the sources.
import { dirname } from 'node:path';
import { readPrivate } from '../../core/private-folder.js';
import { fromProblem } from '../control/protocol.js';
import { loadOriginals } from '../sources.js';
import { choicesIn, keepChoices, positionOf } from './choices.js';
import { sourcesChangedAt } from './content.js';
import { findAgent } from './control-client.js';
import { withoutEmpty } from './entries.js';
import { changedAt, parseExport, settle } from './export-file.js';
import { editSources, findEntry } from './source-edit.js';
import { findSourceSet, isDormant, isMainFile } from './source-sets.js';
import { type AgentPaths, loadState, locateShellFiles } from './state.js';
import { writeThrough } from './write-through.js';

/** Resolves to the context that the shell is on afterwards, if that is worth saying. It needs no running agent. */
export async function leaveExport(file: string, paths: AgentPaths): Promise<string | undefined> {
  const state = loadState(paths);
  const { sources, exports } = findSourceSet(file, state) ?? state;
  const stored = exports.find((each) => each.file === file);
  // What an app has chosen never reaches a source.
  if (stored?.kind !== 'shell') return undefined;
  const agent = isDormant(file, state) ? undefined : await findAgent(paths).catch(() => undefined);
  const unwritten = (await agent?.ask('sync', {}))?.problems.find(({ code }) => code === 'agent-write-failed');
  await settle(file);
  const existing = parseExport(readPrivate(file), file);
  if (isMainFile(file, paths)) {
    if (unwritten) throw fromProblem(unwritten);
    const places = { paths: { ...paths, ...locateShellFiles(dirname(file)) }, sources, seed: stored.seed };
    const { failure } = !agent && existing ? await writeThrough(existing, places) : {};
    if (failure) throw failure.error;
    return undefined;
  }
  const source = await loadOriginals(sources).catch(() => undefined);
  if (!existing || !source?.contexts.size) return undefined;
  const now = positionOf(source);
  const isSourceLater = sourcesChangedAt(sources) > changedAt(file);
  const { position } = keepChoices(now, choicesIn(existing), { isApp: false, isSourceLater });
  const entries = [...position.namespaces]
    .filter(([name, namespace]) => namespace !== now.namespaces.get(name))
    .map(([name, namespace]) => {
      const { file: holder, fields } = findEntry(source, 'context', name);
      return { file: holder, kind: 'context', name, fields: withoutEmpty({ ...fields, namespace }) } as const;
    });
  const current = position.current === now.current ? undefined : position.current;
  await editSources(source, { entries, current });
  return current ?? (position.current === existing.currentContext ? undefined : position.current);
}

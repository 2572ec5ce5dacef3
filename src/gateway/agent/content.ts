// The two kinds of the agent's kubeconfigs: what each takes from other programs' edits, and what it then holds.
import { statSync } from 'node:fs';
import { basename } from 'node:path';
import type { KubecredError } from '../../core/error.js';
import { ifPossible } from '../../core/files.js';
import { writePrivate } from '../../core/private-folder.js';
import type { Kubeconfig } from '../../kubeconfig/load.js';
import { PLACEHOLDER } from '../../kubeconfig/marker.js';
import type { KubeconfigFile } from '../../kubeconfig/parse.js';
import type { ContextSpec } from '../../kubeconfig/write.js';
import { addBaseline, digestOf, listOffered } from './baselines.js';
import { type Choices, keepChoices, type Position, RECORD_EXTENSION } from './choices.js';
import { changedAt, digestEntries, discardedCopy, discardedWarning, formatExport, parseExport } from './export-file.js';
import type { SourceFollower } from './follow-sources.js';
import { listMirrored, mirrorOf } from './mirror.js';
import type { AgentPaths, StoredExport } from './state.js';
import { type WriteThrough, writeThrough } from './write-through.js';

export interface ContentOptions {
  readonly paths: AgentPaths;
  readonly sources: readonly string[];
  readonly follower: Pick<SourceFollower, 'refresh' | 'problem'>;
  readonly onProblem: (error: KubecredError) => void;
}

/** What has happened since the agent last looked. */
export interface News {
  /** The file, unless it is as the agent wrote it. */
  readonly edited?: KubeconfigFile;
  /** What the agent last wrote, in this run. */
  readonly written?: string;
  readonly hasSourceChanged: boolean;
}

export interface Content {
  /** Other files that it needs in its folder, by name. */
  readonly companions: Readonly<Record<string, string>>;
  /** Resolves to a failure if the file must stay as it is. */
  take(news: News): Promise<WriteThrough['failure']>;
  /** `found` is what the file has now. */
  choose(source: Position, found: Partial<Choices>): Choices;
  format(specs: readonly ContextSpec[], choices: Choices, source: Kubeconfig): string;
  warning(): KubecredError | undefined;
}

// The time between kubectl's reading of a kubeconfig and its writing it back.
const OVERLAP_MS = 100;

export function sourcesChangedAt(sources: readonly string[]): number {
  return Math.max(...sources.map((file) => ifPossible(() => statSync(file).ctimeMs) ?? 0));
}

/** For plain shells. Every edit goes to the sources, and the file is made from those alone. */
export function createMirroredContent({ seed }: StoredExport, options: ContentOptions): Content {
  const { paths, sources, follower, onProblem } = options;
  let last: WriteThrough & { readonly at: number } = { at: 0 };
  let warning: KubecredError | undefined;

  const format: Content['format'] = (specs, { position }, source) => {
    const mirror = mirrorOf(source, seed);
    const offered = listOffered(
      mirror.context,
      new Map(specs.map(({ name, cluster }) => [name, String(cluster.server)])),
    );
    const authority = digestOf(specs[0]?.cluster['certificate-authority-data']);
    const baseline = addBaseline(paths, { version: 1, ...mirror, offered, authority });
    return formatExport(specs, position, {
      clusters: listMirrored(mirror, 'cluster', paths.placeholder),
      users: [...listMirrored(mirror, 'user', paths.placeholder), baseline],
    });
  };
  return {
    companions: { [basename(paths.placeholder)]: PLACEHOLDER },
    async take({ edited, hasSourceChanged }) {
      const { rewrite, failure, at } = last;
      if (hasSourceChanged || edited) last = { at };
      if (hasSourceChanged && sourcesChangedAt(sources) - at < OVERLAP_MS) await rewrite?.();
      if (edited) {
        last = {
          ...(await writeThrough(edited, { paths, sources, seed, obstacle: follower.problem() })),
          at: Date.now(),
        };
        const problem = last.conflict ?? (failure ? undefined : last.failure?.error);
        if (problem) onProblem(problem);
        warning = last.conflict ?? warning;
      }
      await follower.refresh();
      return edited && last.failure;
    },
    choose: (position) => ({ position }),
    format,
    warning: () => warning,
  };
}

/** For an app or a limited shell. It keeps its choice of context and namespaces, and nothing else. */
export function createChosenContent({ file, kind }: StoredExport, { sources, onProblem }: ContentOptions): Content {
  let warning: KubecredError | undefined;
  return {
    companions: {},
    async take({ edited, written }) {
      const discarded =
        edited && written && discardedWarning(digestEntries(parseExport(Buffer.from(written), file)), edited, kind);
      // It may hold the only copy of a login. An app could fill the disk that way.
      if (discarded && kind === 'shell') writePrivate(discardedCopy(file), edited.document.text + edited.document.rest);
      // What was discarded is no longer in the file, so the warning stays until the next `agent env` for it.
      if (discarded && !warning) onProblem(discarded);
      warning = discarded || warning;
      return undefined;
    },
    choose: (source, found) =>
      keepChoices(source, found, { isApp: kind === 'app', isSourceLater: sourcesChangedAt(sources) > changedAt(file) }),
    format: (specs, { position, record }) =>
      formatExport(specs, position, { extensions: [{ name: RECORD_EXTENSION, extension: record }] }),
    warning: () => warning,
  };
}

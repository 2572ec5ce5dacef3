import { createHash } from 'node:crypto';
import { basename } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { isMapping } from '../../core/encoding.js';
import { KubecredError } from '../../core/error.js';
import { ifPossible, MIB } from '../../core/files.js';
import type { PrivateFolder } from '../../core/private-folder.js';
import type { Kubeconfig } from '../../kubeconfig/load.js';
import { type KubeconfigFile, parseKubeconfigBytes } from '../../kubeconfig/parse.js';
import { formatYaml } from '../../kubeconfig/write.js';
import { mergeExport, type Wanted } from './choices.js';
import { describeDifference, type Difference, differenceWarning, findDifferences } from './differences.js';
import { type Fields, listAt, withoutEmpty } from './entries.js';

export interface ExportUpdate extends Wanted {
  readonly file: string;
  readonly source: Kubeconfig;
  /** Whether only the user can write to the file, so that what other tools put there is kept. */
  readonly isTrusted: boolean;
  /** The result of the last update, unless the sources have changed since. */
  readonly last?: Updated;
}

export interface Updated {
  /** Of the file's content. */
  readonly digest: string;
  readonly warnings: readonly KubecredError[];
}

// kubectl holds the lock for a moment only, and one that is stuck must not hold up the agent.
const LOCK_TIMEOUT_MS = 1000;
const MAX_BYTES = 64 * MIB;
const MAX_LISTED = 8;

/** Returns nothing if the file is absent or damaged. Nothing in it is ever run or dialled: a sandbox may write to it. */
export function parseExport(bytes: Buffer | undefined, file: string): KubeconfigFile | undefined {
  return bytes && ifPossible(() => parseKubeconfigBytes(bytes, file));
}

export function digestOf(content: string | Buffer): string {
  return createHash('sha256').update(content).digest('base64');
}

/** The entries, whatever their order and layout. */
function shapeOf(document: unknown): unknown[] {
  const index = (key: string): Map<unknown, Fields> =>
    new Map(listAt(document, key).map((item) => [item.name, withoutEmpty(JSON.parse(JSON.stringify(item)))]));
  return [isMapping(document) && document['current-context'], index('contexts'), index('clusters'), index('users')];
}

function discardedWarning(differences: readonly Difference[], file: string): KubecredError {
  const summary = 'changes to this kubeconfig were discarded, since only a choice of context or namespace is kept';
  return new KubecredError('agent-changes-discarded', summary, {
    origin: { file },
    evidence: differences.slice(0, MAX_LISTED).map((each) => describeDifference(each).replace('the', 'The')),
    fix: 'If you made them, make them in your own kubeconfig. If an app did, do not run kubectl on its file: a kubeconfig can name a program to run.',
  });
}

/** Brings one of the agent's kubeconfigs up to date. */
export async function updateExport(folder: PrivateFolder, update: ExportUpdate): Promise<Updated> {
  const { file, source, isTrusted, last } = update;
  const name = basename(file);
  const before = folder.read(name);
  if (before && last?.digest === digestOf(before)) return last;
  const existing = parseExport(before, file);
  const differences = existing ? findDifferences(existing, source) : [];
  const document = mergeExport(update, existing, isTrusted ? differences : undefined);

  // kubectl fails if it meets the lock, so a file that it has only laid out differently is left alone.
  const isCurrent = isTrusted && last && isDeepStrictEqual(shapeOf(existing?.document.value), shapeOf(document));
  const text = isCurrent ? undefined : formatYaml(document);
  if (text !== undefined && text !== before?.toString()) {
    if (text.length > MAX_BYTES) {
      throw new KubecredError('agent-too-many-contexts', `${file} would be over the limit of 64 MiB`, {
        fix: 'Give the agent a kubeconfig with the contexts that you use, with --kubeconfig.',
      });
    }
    const replace = (): void => {
      if (!isDeepStrictEqual(folder.read(name), before)) {
        throw new KubecredError('kubeconfig-changed', `${file} changed while the agent was updating it`, {
          fix: 'The agent tries again by itself.',
        });
      }
      if (before && !existing) folder.rename(name, `${name}.damaged`);
      folder.write(name, text);
    };
    await folder.withLock(name, replace, undefined, { timeout: LOCK_TIMEOUT_MS });
  }
  const digest = digestOf(text ?? before ?? '');
  if (!existing || differences.length === 0) return { digest, warnings: [] };
  const warnings = isTrusted
    ? differences.slice(0, MAX_LISTED).map((difference) => differenceWarning(difference, existing))
    : [discardedWarning(differences, file)];
  return { digest, warnings };
}

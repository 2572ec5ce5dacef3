import { lstatSync } from 'node:fs';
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
  /** Whether the sources have changed since the file was written. */
  readonly isStale: boolean;
}

// kubectl holds the lock for a moment only, and one that is stuck must not hold up the agent.
const LOCK_TIMEOUT_MS = 1000;
const MAX_BYTES = 64 * MIB;
const MAX_LISTED = 8;

/** Returns nothing if the file is absent or damaged. Nothing in it is ever run or dialled: a sandbox may write to it. */
export function parseExport(bytes: Buffer | undefined, file: string): KubeconfigFile | undefined {
  try {
    return bytes && parseKubeconfigBytes(bytes, file);
  } catch {
    return undefined;
  }
}

/** It only tells when to look at the file again, so it may go by the path. Nothing if the file is absent. */
export function signatureOf(file: string): string | undefined {
  const stats = ifPossible(() => lstatSync(file, { bigint: true }));
  return stats && `${stats.ino} ${stats.size} ${stats.ctimeNs}`;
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

/** Brings one of the agent's kubeconfigs up to date. The warnings are about its content, and the signature is of that. */
export async function updateExport(
  folder: PrivateFolder,
  update: ExportUpdate,
): Promise<{ warnings: KubecredError[]; signature?: string }> {
  const { file, source, isTrusted, isStale } = update;
  const name = basename(file);
  let signature = signatureOf(file);
  const before = folder.read(name);
  const existing = parseExport(before, file);
  const differences = existing ? findDifferences(existing, source) : [];
  const document = mergeExport(update, existing, isTrusted ? differences : undefined);

  // kubectl fails if it meets the lock, so a file that it has only laid out differently is left alone.
  const isCurrent = isTrusted && !isStale && isDeepStrictEqual(shapeOf(existing?.document.value), shapeOf(document));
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
      signature = signatureOf(file);
    };
    await folder.withLock(name, replace, undefined, { timeout: LOCK_TIMEOUT_MS });
  }
  if (!existing || differences.length === 0) return { warnings: [], signature };
  const warnings = isTrusted
    ? differences.slice(0, MAX_LISTED).map((difference) => differenceWarning(difference, existing))
    : [discardedWarning(differences, file)];
  return { warnings, signature };
}

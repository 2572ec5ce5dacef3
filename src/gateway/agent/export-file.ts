// Reads and replaces one of the agent's kubeconfigs, which other programs write to as well.
import { lstatSync } from 'node:fs';
import { basename } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { KubecredError } from '../../core/error.js';
import { ifPossible, MIB } from '../../core/files.js';
import { type PrivateFolder, readPrivate } from '../../core/private-folder.js';
import { shellCommand } from '../../core/shell-command.js';
import { quote } from '../../core/text.js';
import { sleep } from '../../core/wait.js';
import { type KubeconfigFile, parseKubeconfigBytes } from '../../kubeconfig/parse.js';
import type { ContextSpec } from '../../kubeconfig/write.js';
import { formatLargeYaml } from '../../kubeconfig/write-large.js';
import { digestOf, endsWithBaseline } from './baselines.js';
import type { Position } from './choices.js';
import { entriesOf, type Fields, KINDS, withoutEmpty } from './entries.js';
import type { StoredExport } from './state.js';

// Cloud CLIs take no lock, and empty the file before they fill it.
const QUIET_MS = 40;
const MAX_WAIT_MS = 1000;
const MAX_BYTES = 64 * MIB;
const MAX_LISTED = 8;

/** It only tells when to look at the file again, so it may go by the path. Nothing if the file is absent. */
export function signatureOf(file: string): string | undefined {
  const stats = ifPossible(() => lstatSync(file, { bigint: true, throwIfNoEntry: false }));
  return stats && `${stats.ino} ${stats.size} ${stats.ctimeNs}`;
}

export function changedAt(file: string): number {
  return ifPossible(() => lstatSync(file, { throwIfNoEntry: false }))?.ctimeMs ?? 0;
}

export function isBeingWritten(file: string): boolean {
  const isRecent = (path: string, ms: number): boolean => Math.abs(Date.now() - changedAt(path)) < ms;
  return (
    isRecent(`${file}.lock`, MAX_WAIT_MS) ||
    (isRecent(file, QUIET_MS) && !endsWithBaseline(ifPossible(() => readPrivate(file))))
  );
}

/** Waits a second at most for a writer to finish. */
export async function settle(file: string): Promise<void> {
  for (let waited = 0; waited < MAX_WAIT_MS && isBeingWritten(file); waited += 5) await sleep(5);
}

/** Returns nothing if the file is absent or damaged. Nothing in it is ever run or dialled: a sandbox may write to it. */
export function parseExport(bytes: Buffer | undefined, file: string): KubeconfigFile | undefined {
  return bytes && ifPossible(() => parseKubeconfigBytes(bytes, file));
}

/** `more` has further clusters and users, or extensions. The users come last. */
export function formatExport(
  specs: readonly ContextSpec[],
  { current, namespaces }: Position,
  more: Partial<Record<'clusters' | 'users' | 'extensions', readonly Fields[]>>,
): string {
  return formatLargeYaml({
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': current,
    extensions: more.extensions,
    contexts: specs.map(({ name, clusterName, userName }) => ({
      name,
      context: { cluster: clusterName, user: userName, namespace: namespaces.get(name) || undefined },
    })),
    clusters: [...specs.map(({ clusterName, cluster }) => ({ name: clusterName, cluster })), ...(more.clusters ?? [])],
    users: [...specs.map(({ userName, user }) => ({ name: userName, user })), ...(more.users ?? [])],
  });
}

/**
 * Replaces the file if it still holds `before`. The agent takes no lock, since kubectl fails when it meets one. A
 * kubectl that locks the file from here on reads the new text, and writes back only entries.
 */
export function replaceExport(
  folder: PrivateFolder,
  file: string,
  { before, isDamaged }: { readonly before?: Buffer; readonly isDamaged: boolean },
  text: string,
): void {
  const name = basename(file);
  if (text.length > MAX_BYTES) {
    throw new KubecredError('agent-too-many-contexts', `${file} would be over the limit of 64 MiB`, {
      fix: 'Give the agent a kubeconfig with the contexts that you use, with --kubeconfig.',
    });
  }
  folder.write(`${name}.new`, text);
  const isLocked = folder.has(`${name}.lock`);
  if (isLocked || !isDeepStrictEqual(folder.read(name), before)) {
    folder.remove(`${name}.new`);
    throw new KubecredError(
      isLocked ? 'kubeconfig-locked' : 'kubeconfig-changed',
      `another program is writing ${file}`,
      {
        fix: `The agent tries again by itself. If no program is writing the file, remove the lock:\n  ${shellCommand('rm', '-f', `${file}.lock`)}`,
      },
    );
  }
  if (isDamaged) folder.rename(name, `${name}.damaged`);
  folder.rename(`${name}.new`, name);
}

/** A digest of each entry, whatever its layout and its namespace, by words such as `user "ops"`. */
export function digestEntries(file: KubeconfigFile | undefined): Map<string, string> {
  const sorted = (_key: string, value: unknown): unknown =>
    value && typeof value === 'object' && !Array.isArray(value)
      ? Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))
      : value;
  const digest = (fields: Fields): string =>
    digestOf(JSON.stringify(withoutEmpty({ ...fields, namespace: undefined, extensions: undefined }), sorted));
  return new Map(
    KINDS.flatMap((kind) =>
      [...entriesOf(file, kind)].map(([name, fields]) => [`${kind} ${quote(name)}`, digest(fields)]),
    ),
  );
}

/** Where a limited shell's file is kept as it was last edited. */
export function discardedCopy(file: string): string {
  return `${file}.discarded`;
}

/** Returns nothing if the entries are those that the agent wrote. */
export function discardedWarning(
  written: ReadonlyMap<string, string>,
  file: KubeconfigFile,
  holder: StoredExport['kind'],
): KubecredError | undefined {
  const found = digestEntries(file);
  const changed = [...new Set([...found.keys(), ...written.keys()])].filter(
    (key) => found.get(key) !== written.get(key),
  );
  if (changed.length === 0) return undefined;
  const verb = (key: string): string => (written.has(key) ? (found.has(key) ? 'changed' : 'deleted') : 'added');
  const summary = 'changes to this kubeconfig were discarded, since only a choice of context or namespace is kept';
  return new KubecredError('agent-changes-discarded', summary, {
    origin: { file: file.file },
    evidence: changed.slice(0, MAX_LISTED).map((key) => `The ${key} was ${verb(key)}`),
    fix:
      holder === 'shell'
        ? `Make them in a shell with no limits: they are in ${discardedCopy(file.file)}. To go on here, apply "kubecred agent env" with the limits of this shell again.`
        : 'If you made them, make them in your own kubeconfig. If an app did, do not run kubectl on its file: a kubeconfig can name a program to run.',
  });
}

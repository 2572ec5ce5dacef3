import { lstatSync, renameSync } from 'node:fs';
import { dirname } from 'node:path';
import { KubecredError } from '../../core/error.js';
import { shellCommand } from '../../core/text.js';
import { abortable, withDeadline } from '../../core/wait.js';
import { withLock } from '../../kubeconfig/lock.js';
import { type KubeconfigFile, parseKubeconfigBytes } from '../../kubeconfig/parse.js';
import type { ContextSpec } from '../../kubeconfig/write.js';
import { ensurePrivateFolder, readPrivate, writePrivate } from '../private-files.js';
import { mergeExport } from './choices.js';

// kubectl holds the lock for a moment only, and one that is stuck must not hold up the agent.
const LOCK_TIMEOUT_MS = 1000;

function parseExport(bytes: Buffer | undefined, file: string): KubeconfigFile | undefined {
  try {
    return bytes && parseKubeconfigBytes(bytes, file);
  } catch {
    return undefined;
  }
}

/** Returns nothing if the file is absent or damaged. Nothing in it is ever run or dialled: a sandbox may write to it. */
export function loadExport(file: string): KubeconfigFile | undefined {
  return parseExport(readPrivate(file), file);
}

export function isPresent(file: string): boolean {
  try {
    return lstatSync(file, { throwIfNoEntry: false }) !== undefined;
  } catch {
    return false;
  }
}

/** Brings one of the agent's kubeconfigs up to date, under kubectl's own lock. */
export async function writeExport(file: string, contexts: readonly ContextSpec[], current: string): Promise<void> {
  ensurePrivateFolder(dirname(file));
  const before = readPrivate(file);
  if (before?.toString() === mergeExport(contexts, current, parseExport(before, file))) return;
  const rewrite = async (): Promise<void> => {
    const bytes = readPrivate(file);
    const existing = parseExport(bytes, file);
    if (bytes && !existing) renameSync(file, `${file}.damaged`);
    writePrivate(file, mergeExport(contexts, current, existing));
  };
  const stuck = (): Error =>
    new KubecredError('kubeconfig-locked', `${file} cannot be brought up to date, since it is locked`, {
      fix: `If no program is writing the file, remove the lock:\n  ${shellCommand('rm', '-f', `${file}.lock`)}`,
    });
  await withDeadline(LOCK_TIMEOUT_MS, stuck, undefined, (signal) => abortable(withLock(file, rewrite, signal), signal));
}

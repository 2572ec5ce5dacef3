import { chmod, rm, stat } from 'node:fs/promises';
import { KubecredError } from '../../core/error.js';
import { unwritable } from '../../core/files.js';
import type { Host } from '../../core/host.js';
import { keepBackup } from '../../credentials/backup.js';
import { checkWritable, writeAtomic } from '../../core/write.js';
import { readKubeconfigBytes } from '../../kubeconfig/load.js';
import { withLock } from '../../core/lock.js';
import { lockAge, STALE_AFTER_MS } from '../kubeconfig/hygiene.js';
import type { RepairPlan } from './plan.js';

const LOCK_TIMEOUT_MS = 10_000;

interface ApplyOptions {
  readonly host: Host;
  readonly signal?: AbortSignal;
  readonly needsBackup?: boolean;
}

async function rewriteFile(
  file: string,
  { before, after }: NonNullable<RepairPlan['rewrite']>,
  { host, needsBackup = true }: ApplyOptions,
): Promise<string | undefined> {
  if (!(await readKubeconfigBytes(file))?.equals(before)) {
    throw new KubecredError('kubeconfig-changed', 'the kubeconfig changed in the meantime, and was left as it is', {
      origin: { file },
      fix: 'Run the same command again.',
    });
  }
  // Or each attempt would leave another copy of its secrets.
  checkWritable(file);
  const backup = needsBackup ? keepBackup(file, before, host) : undefined;
  writeAtomic(file, after);
  return backup;
}

/** Returns the backup, if one was made. Once the lock is held, the signal no longer interrupts it. */
export async function applyRepairPlan(
  { file, repairs, rewrite }: RepairPlan,
  options: ApplyOptions,
): Promise<string | undefined> {
  const { signal } = options;
  const kinds = new Set(repairs.map(({ kind }) => kind));
  const refuse = (error: unknown): Promise<never> => Promise.reject(unwritable(file, error));
  // Its age is read again, since another program may have taken a new lock while the user was asked.
  if (kinds.has('lock') && (lockAge(file) ?? 0) >= STALE_AFTER_MS)
    await rm(`${file}.lock`, { force: true }).catch(refuse);
  if (kinds.has('mode'))
    await stat(file)
      .then(({ mode }) => chmod(file, mode & 0o600))
      .catch(refuse);
  if (!rewrite) return undefined;
  signal?.throwIfAborted();
  return withLock(file, () => rewriteFile(file, rewrite, options), signal, { timeout: LOCK_TIMEOUT_MS });
}

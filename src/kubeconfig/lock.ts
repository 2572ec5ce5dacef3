import { readFile, rm, stat, writeFile } from 'node:fs/promises';
import { readlinkSync } from 'node:fs';
import { hostname } from 'node:os';
import { formatDuration } from '../core/duration.js';
import { KubecredError, systemCode } from '../core/error.js';
import { unwritable } from '../core/files.js';
import { shellCommand } from '../core/text.js';
import { sleep } from '../core/wait.js';

// Longer than the longest holder, an OIDC refresh, may take.
const TIMEOUT_MS = 45_000;

/** Process ids mean something only on one machine, and on Linux only within one namespace. */
export function processSpace(): string {
  try {
    return `${hostname()} ${readlinkSync('/proc/self/ns/pid')}`;
  } catch {
    return hostname();
  }
}

export function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return systemCode(error) !== 'ESRCH';
  }
}

async function tryCreate(lock: string): Promise<boolean> {
  try {
    await writeFile(lock, `kubecred ${process.pid} ${processSpace()}`, { flag: 'wx', mode: 0o600 });
    return true;
  } catch (error) {
    if (systemCode(error) === 'EEXIST') return false;
    throw unwritable(lock, error);
  }
}

/** kubectl's locks are empty, so only a lock of ours can be known to be abandoned. */
async function isAbandoned(lock: string): Promise<boolean> {
  const [, pid, space] = /^kubecred (\d+) (.*)$/.exec(await readFile(lock, 'utf8').catch(() => '')) ?? [];
  return space === processSpace() && !isRunning(Number(pid));
}

/** Under a second lock, so that of two waiters one cannot remove the lock that the other has just taken. */
async function removeIfAbandoned(lock: string): Promise<void> {
  const guard = `${lock}.lock`;
  if (!(await isAbandoned(lock)) || !(await tryCreate(guard))) return;
  try {
    if (await isAbandoned(lock)) await rm(lock, { force: true });
  } finally {
    await rm(guard, { force: true });
  }
}

/** Runs `work` while holding kubectl's `<file>.lock`. Unlike kubectl, it waits for another holder to finish. */
export async function withLock<T>(file: string, work: () => Promise<T>, signal?: AbortSignal): Promise<T> {
  const lock = `${file}.lock`;
  const started = Date.now();
  while (!(await tryCreate(lock))) {
    await removeIfAbandoned(lock);
    const age = await stat(lock).then(
      ({ mtimeMs }) => Date.now() - Math.min(mtimeMs, Date.now()),
      () => 0,
    );
    if (age > TIMEOUT_MS || Date.now() - started > 2 * TIMEOUT_MS) {
      throw new KubecredError('kubeconfig-locked', `${lock} has been held for ${formatDuration(age)}`, {
        origin: { file },
        fix: `If no program is writing the file, remove the lock:\n  ${shellCommand('rm', '-f', lock)}`,
      });
    }
    await sleep(10 + Math.random() * 40, signal);
  }
  try {
    return await work();
  } finally {
    await rm(lock, { force: true });
  }
}

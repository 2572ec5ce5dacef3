// kubectl's lock is an empty file, `<file>.lock` (client-go, tools/clientcmd/config.go). Here that file is a hard link
// to a claim: an empty temporary file whose name says who holds it. So the lock appears in one step together with its
// holder's name, needs no disk space, and passes from a killed holder to exactly one successor by a rename of the claim.
import * as fs from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { formatDuration } from './duration.js';
import { KubecredError, systemCode } from './error.js';
import { ifPossible, unlessAbsent, writing } from './files.js';
import { shellCommand, usesPowerShell } from './shell-command.js';
import { listTemporaries, removeAbandoned, type Temporary, temporaryName } from './temporary.js';
import { sleep } from './wait.js';
import { resolveLinks } from './write.js';

export interface LockOptions {
  /** Milliseconds to wait for another holder. */
  readonly timeout?: number;
  /** In place of `.lock`, for a lock that kubectl is not to see. */
  readonly suffix?: string;
}

/** Where a lock is kept. */
export interface LockFolder {
  /** For messages. */
  readonly path: string;
  /** The path by which to reach an entry at this moment. */
  at(name: string): string;
}

// Longer than the longest holder, an OIDC refresh, may take.
const TIMEOUT_MS = 90_000;
// kubectl holds its lock for milliseconds.
const FOREIGN_STALE_MS = 45_000;
// A holder that cannot be looked up, as in another container, shows that it is running by touching its claim.
const HEARTBEAT_MS = 1000;
const SILENT_MS = 15_000;

function statOf(path: string): fs.BigIntStats | undefined {
  return fs.lstatSync(path, { bigint: true, throwIfNoEntry: false });
}

/** Returns nothing if another program was first. */
function tryCreate(folder: LockFolder, lock: string): Held | undefined {
  const claim = temporaryName();
  fs.writeFileSync(folder.at(claim), '', { flag: 'wx', mode: 0o600 });
  try {
    fs.linkSync(folder.at(claim), folder.at(lock));
    return hold(folder, lock, claim);
  } catch (error) {
    ifPossible(() => fs.unlinkSync(folder.at(claim)));
    if (systemCode(error) === 'EEXIST') return undefined;
  }
  // FAT and some shared folders have no hard links. There the lock is exactly kubectl's.
  try {
    fs.writeFileSync(folder.at(lock), '', { flag: 'wx', mode: 0o600 });
    return hold(folder, lock, lock);
  } catch (error) {
    if (systemCode(error) === 'EEXIST') return undefined;
    throw error;
  }
}

interface Held {
  release(): void;
}

function hold(folder: LockFolder, lock: string, claim: string): Held {
  const touch = (): void => ifPossible(() => fs.lutimesSync(folder.at(claim), new Date(), new Date()));
  const heartbeat = setInterval(touch, HEARTBEAT_MS).unref();
  return {
    release(): void {
      clearInterval(heartbeat);
      // Someone may have removed the lock by hand, and the one that is there now is then another program's.
      ifPossible(() => isSameFile(statOf(folder.at(lock)), statOf(folder.at(claim))) && fs.unlinkSync(folder.at(lock)));
      if (claim !== lock) ifPossible(() => fs.unlinkSync(folder.at(claim)));
    },
  };
}

function isSameFile(a: fs.BigIntStats | undefined, b: fs.BigIntStats | undefined): boolean {
  return a !== undefined && a.ino === b?.ino;
}

function tryTakeOver(folder: LockFolder, lock: string, abandoned: Temporary): Held | undefined {
  const claim = temporaryName();
  unlessAbsent(() => fs.renameSync(folder.at(abandoned.name), folder.at(claim)));
  const held = hold(folder, lock, claim);
  if (isSameFile(statOf(folder.at(claim)), statOf(folder.at(lock)))) return held;
  held.release();
  return undefined;
}

function lockedError(lock: string, heldFor: number, holder: Temporary | undefined): KubecredError {
  const remove = usesPowerShell(process) ? ['Remove-Item', '-LiteralPath'] : ['rm', '-f'];
  return new KubecredError('kubeconfig-locked', `${lock} has been held for ${formatDuration(heldFor)}`, {
    origin: { file: lock },
    evidence:
      holder?.creator === 'running' ? [`Its holder is kubecred, process ${holder.pid}, which has not ended`] : [],
    details: { file: lock },
    fix: `If no program is writing the file, remove the lock:\n  ${shellCommand(...remove, lock)}`,
  });
}

/** Waits are measured on the monotonic clock, so setting the time changes none of them. */
async function acquire(folder: LockFolder, lock: string, timeout: number, signal?: AbortSignal): Promise<Held> {
  const shown = join(folder.path, lock);
  const started = performance.now();
  let heartbeat = { time: -1n, seenAt: started };
  const attempt = (): Held | undefined => {
    const stats = statOf(folder.at(lock));
    if (!stats) return tryCreate(folder, lock);
    const now = performance.now();
    if (stats.mtimeNs !== heartbeat.time) heartbeat = { time: stats.mtimeNs, seenAt: now };
    const holder = listTemporaries(folder.at('.')).find((claim) => isSameFile(claim.stats, stats));
    if (holder?.creator === 'ended' || (holder?.creator === 'unknown' && now - heartbeat.seenAt > SILENT_MS)) {
      return tryTakeOver(folder, lock, holder);
    }
    const age = Date.now() - Number(stats.mtimeMs);
    // A claim that is being renamed may be missing from the list, but the lock still has two links.
    const isStale = !holder && stats.nlink === 1n && age > FOREIGN_STALE_MS;
    if (isStale || now - started > timeout) throw lockedError(shown, Math.max(age, now - started), holder);
    return undefined;
  };
  for (;;) {
    const held = writing(shown, attempt);
    if (held) return held;
    await sleep(10 + Math.random() * 40, signal);
  }
}

/** Runs `work` while holding the lock of one entry of a folder. No link is followed. */
export async function withLockIn<T>(
  folder: LockFolder,
  name: string,
  work: () => T | Promise<T>,
  signal?: AbortSignal,
  { timeout = TIMEOUT_MS, suffix = '.lock' }: LockOptions = {},
): Promise<T> {
  const held = await acquire(folder, name + suffix, timeout, signal);
  try {
    removeAbandoned(folder.at('.'));
    return await work();
  } finally {
    held.release();
  }
}

/** kubectl locks the path that it was given. Writers that come by other links meet only at the file itself. */
function pathsToLock(file: string): string[] {
  const named = join(fs.realpathSync.native(dirname(file)), basename(file));
  const real = resolveLinks(file);
  const canCreate = (path: string): boolean =>
    ifPossible(() => (fs.accessSync(dirname(path), fs.constants.W_OK), true)) ?? false;
  // Every writer takes the lock of the file itself last, so no two wait for each other.
  const possible = [...new Set([named, real])].filter(canCreate);
  return possible.length > 0 ? possible : [named];
}

/** Runs `work` while holding kubectl's `<file>.lock`. Unlike kubectl, it waits for another holder to finish. */
export async function withLock<T>(
  file: string,
  work: () => T | Promise<T>,
  signal?: AbortSignal,
  options?: LockOptions,
): Promise<T> {
  const lockEach = async ([path, ...others]: readonly string[]): Promise<T> => {
    if (path === undefined) return work();
    const folder = { path: dirname(path), at: (name: string): string => join(dirname(path), name) };
    return withLockIn(folder, basename(path), () => lockEach(others), signal, options);
  };
  return lockEach(writing(file, () => pathsToLock(file)));
}

// Folders in which kubecred keeps secrets. A sandbox may have access to one, and could plant a link to a file outside
// or put a link in the place of the folder. So no link is ever followed there.
import * as fs from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { KubecredError, systemCode } from './error.js';
import { ifPossible, MIB, unlessAbsent, usingFile, writing } from './files.js';
import { type LockOptions, withLockIn } from './lock.js';
import { shellCommand, usesPowerShell } from './shell-command.js';
import { commitOnce, createReplacement } from './write.js';

/** An open folder. Its methods reach this very folder, whatever has been moved to its path since. */
export interface PrivateFolder {
  readonly path: string;
  /** Its path without links, for {@link reopenPrivateFolder}. */
  readonly realPath: string;
  has(name: string): boolean;
  /** As {@link readPrivate}. */
  read(name: string): Buffer | undefined;
  /** As {@link writePrivate}. */
  write(name: string, text: string): void;
  rename(from: string, to: string): void;
  /** Removes an entry, if it exists, with all that is in it. */
  remove(name: string): void;
  /** Removes every entry. */
  empty(): void;
  withLock<T>(name: string, work: () => T | Promise<T>, signal?: AbortSignal, options?: LockOptions): Promise<T>;
  close(): void;
}

const { O_RDONLY, O_NOFOLLOW, O_NONBLOCK, O_DIRECTORY } = fs.constants;
const OPEN_FOLDER = O_RDONLY | O_DIRECTORY | O_NOFOLLOW;
const STICKY = 0o1000;

/** Node has no openat(2). On Linux, a path through /proc does the same. Elsewhere there is only the folder's name. */
function pathThrough(fd: number, dir: string): string {
  return process.platform === 'linux' ? `/proc/self/fd/${fd}` : dir;
}

/** Windows has no owners in this sense. There, a profile's folders are private by inheritance. */
export function isOwn({ uid }: fs.Stats): boolean {
  return uid === (process.getuid?.() ?? uid);
}

function unsafeError(dir: string, reason: string): KubecredError {
  const show = usesPowerShell(process) ? ['Get-Item', '-Force', '-LiteralPath'] : ['ls', '-ld'];
  return new KubecredError('folder-unsafe', `secrets cannot be kept in ${dir}: ${reason}`, {
    details: { file: dir },
    fix: `Use a folder that you own, and that only you can write to. To see this one:\n  ${shellCommand(...show, dir)}`,
  });
}

/** Creates, or checks, a folder in which no other user can swap what we put there. */
export function ensureParent(dir: string): void {
  writing(dir, () => {
    if (fs.statSync(dir, { throwIfNoEntry: false })?.isDirectory() === false) {
      throw unsafeError(dir, 'it is not a folder');
    }
    fs.mkdirSync(dir, { recursive: true, mode: 0o700 });
    const stats = fs.statSync(dir);
    if (!process.getuid || stats.mode & STICKY) return;
    if (!isOwn(stats) && stats.uid !== 0) throw unsafeError(dir, 'it belongs to another user');
    if (stats.mode & 0o002) throw unsafeError(dir, 'every user can write to it');
  });
}

function checkStats(dir: string, stats: fs.Stats): void {
  if (stats.isSymbolicLink()) throw unsafeError(dir, 'it is a symbolic link');
  if (!stats.isDirectory()) throw unsafeError(dir, 'it is not a folder');
  if (!isOwn(stats)) throw unsafeError(dir, 'it belongs to another user');
  if (process.getuid && stats.mode & 0o022) throw unsafeError(dir, 'other users can write to it');
}

/** The first check gives the clearer message. The one on the descriptor is the one that cannot be raced. */
function openChecked(dir: string, realPath?: string): number | undefined {
  return writing(dir, () =>
    unlessAbsent(() => {
      checkStats(dir, fs.lstatSync(dir));
      const fd = fs.openSync(dir, OPEN_FOLDER);
      try {
        if (realPath && realPathOf(fd, dir) !== realPath)
          throw unsafeError(dir, 'its path leads through a symbolic link');
        const stats = fs.fstatSync(fd);
        checkStats(dir, stats);
        if (process.getuid && (stats.mode & 0o777) !== 0o700) fs.fchmodSync(fd, 0o700);
        return fd;
      } catch (error) {
        fs.closeSync(fd);
        throw error;
      }
    }),
  );
}

function realPathOf(fd: number, dir: string): string {
  return process.platform === 'linux' ? fs.readlinkSync(pathThrough(fd, dir)) : fs.realpathSync.native(dir);
}

/** Fails unless an existing `dir` is a real folder that the user owns. If others can read it, it is made private. */
export function checkPrivateFolder(dir: string): boolean {
  const fd = openChecked(dir);
  if (fd !== undefined) fs.closeSync(fd);
  return fd !== undefined;
}

export function ensurePrivateFolder(dir: string): string {
  if (checkPrivateFolder(dir)) return dir;
  ensureParent(dirname(dir));
  writing(dir, () => fs.mkdirSync(dir, { recursive: true, mode: 0o700 }));
  checkPrivateFolder(dir);
  return dir;
}

/** Replaces a file of a private folder in one step, with mode 0600. It does not wait for the disk. */
export function writePrivate(file: string, text: string, shown = file): void {
  writing(shown, () => commitOnce(createReplacement(file, { mode: 0o600 }), text));
}

/** Returns nothing for a file that is absent, or that is a link, a device or too large to be one of ours. */
export function readPrivate(file: string, shown = file): Buffer | undefined {
  const read = (fd: number): Buffer | undefined => {
    const stats = fs.fstatSync(fd);
    return stats.isFile() && stats.size <= 64 * MIB ? fs.readFileSync(fd) : undefined;
  };
  return writing(shown, () => {
    try {
      return usingFile(file, O_RDONLY | O_NOFOLLOW | O_NONBLOCK, read);
    } catch (error) {
      if (['ENOENT', 'ELOOP', 'ENXIO'].includes(systemCode(error) ?? '')) return undefined;
      throw error;
    }
  });
}

function removeEntries(dir: string): void {
  for (const name of fs.readdirSync(dir)) ifPossible(() => removeTree(join(dir, name)));
}

/** A recursive `rm` goes by paths, so a folder that becomes a link while it runs would lead it outside. */
export function removeTree(path: string): void {
  unlessAbsent(() => {
    if (!fs.lstatSync(path).isDirectory()) return fs.unlinkSync(path);
    usingFile(path, OPEN_FOLDER, (fd) => removeEntries(pathThrough(fd, path)));
    fs.rmdirSync(path);
  });
}

function toFolder(fd: number, path: string): PrivateFolder {
  let isOpen = true;
  const at = (name: string): string => {
    // The descriptor's number may belong to another folder by now.
    if (!isOpen) throw new Error('the folder has been closed');
    return `${pathThrough(fd, path)}/${basename(name)}`;
  };
  return {
    path,
    realPath: realPathOf(fd, path),
    has: (name) => ifPossible(() => fs.lstatSync(at(name))) !== undefined,
    read: (name) => readPrivate(at(name), join(path, name)),
    write(name, text) {
      const file = at(name);
      checkStats(path, fs.fstatSync(fd));
      writePrivate(file, text, join(path, name));
    },
    rename: (from, to) => writing(join(path, to), () => fs.renameSync(at(from), at(to))),
    remove: (name) => writing(join(path, name), () => removeTree(at(name))),
    empty: () => writing(path, () => removeEntries(at('.'))),
    withLock: (name, work, signal, options) => withLockIn({ path, at }, name, work, signal, options),
    close() {
      if (isOpen) fs.closeSync(fd);
      isOpen = false;
    },
  };
}

/** Creates or checks a folder that a sandbox can change. Links among its parents are followed, this once. */
export function openPrivateFolder(dir: string): PrivateFolder {
  const fd = openChecked(ensurePrivateFolder(dir));
  if (fd === undefined) throw unsafeError(dir, 'another program has just removed it');
  return toFolder(fd, dir);
}

/** Opens a folder again by its `realPath`, and fails if any part of that has become a link. Nothing if it is gone. */
export function reopenPrivateFolder(realPath: string): PrivateFolder | undefined {
  const fd = openChecked(realPath, realPath);
  return fd === undefined ? undefined : toFolder(fd, realPath);
}

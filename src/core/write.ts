// The one writer of files. It fills a temporary file and renames it, so a crash leaves the old content or the new.
// Where a rename is impossible or would change the file's identity, it writes in place, as kubectl always does.
import * as fs from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { getBOMEncoding } from '@exodus/bytes/encoding-lite.js';
import { KubecredError, systemCode } from './error.js';
import { ifPossible, unlessAbsent, usingFile, writing } from './files.js';
import { removeAbandoned, temporaryName } from './temporary.js';

/** Disk space that is set aside for one write. */
export interface Reservation {
  /** Replaces the file's content. It may be longer than what was reserved, if the disk has room. */
  commit(content: string | Buffer): void;
  /** Gives back what was not used. Call it in a `finally`. */
  release(): void;
}

const { O_RDWR, O_NONBLOCK } = fs.constants;
const SHARED_DIRECTORY = 0o1002;
// Windows refuses to rename over a file that a reader or a virus scanner has open. They soon close it.
const WINDOWS_REFUSALS = ['EPERM', 'EACCES', 'EBUSY'];
const WINDOWS_PAUSES_MS = [10, 20, 40, 80, 160, 320];
const NEWLINES = { 'utf-8': '0a', 'utf-16le': '0a00', 'utf-16be': '000a' } as const;

/** The path that a write to `file` reaches. Unlike realpath, it follows a link to a file that does not exist yet. */
export function resolveLinks(file: string): string {
  const real = unlessAbsent(() => fs.realpathSync.native(file));
  if (real) return real;
  const dir = fs.realpathSync.native(dirname(file));
  const target = ifPossible(() => fs.readlinkSync(file));
  return target === undefined ? join(dir, basename(file)) : resolveLinks(resolve(dir, target));
}

function renameOver(from: string, to: string): void {
  for (const pause of process.platform === 'win32' ? WINDOWS_PAUSES_MS : []) {
    try {
      return fs.renameSync(from, to);
    } catch (error) {
      if (!WINDOWS_REFUSALS.includes(systemCode(error) ?? '')) throw error;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, pause);
    }
  }
  fs.renameSync(from, to);
}

/** A write may be short, most often on a full disk. The next one then fails with the reason. */
function writeAt(fd: number, bytes: Buffer, position: number): void {
  for (let done = 0; done < bytes.length; ) done += fs.writeSync(fd, bytes, done, bytes.length - done, position + done);
}

interface ReplacementOptions {
  readonly mode: number;
  readonly owner?: Pick<fs.Stats, 'uid' | 'gid'>;
  /** Bytes to set aside. */
  readonly size?: number;
  /** Whether the content must survive a loss of power. */
  readonly flush?: boolean;
}

/** A temporary file that takes the place of `path` in one step. A link at `path` is replaced, and never followed. */
export function createReplacement(path: string, { mode, owner, size = 0, flush }: ReplacementOptions): Reservation {
  const dir = dirname(path);
  removeAbandoned(dir);
  const temporary = join(dir, temporaryName());
  const fd = fs.openSync(temporary, 'wx', 0o600);
  let isOpen = true;
  const close = (): void => {
    if (!isOpen) return;
    isOpen = false;
    fs.closeSync(fd);
  };
  const release = (): void => {
    ifPossible(close);
    ifPossible(() => fs.unlinkSync(temporary));
  };
  try {
    const made = fs.fstatSync(fd);
    if (owner && (owner.uid !== made.uid || owner.gid !== made.gid)) fs.fchownSync(fd, owner.uid, owner.gid);
    // Some file systems have no modes.
    ifPossible(() => fs.fchmodSync(fd, mode));
    // Zeros could be stored as a hole, and a network file system reports a full disk only at a flush.
    writeAt(fd, Buffer.alloc(size, '\n'), 0);
    if (size > 0) fs.fsyncSync(fd);
  } catch (error) {
    release();
    throw error;
  }
  const commit = (content: string | Buffer): void => {
    if (!isOpen) throw new Error('the reservation has been used');
    const bytes = Buffer.from(content);
    writeAt(fd, bytes, 0);
    fs.ftruncateSync(fd, bytes.length);
    if (flush) fs.fsyncSync(fd);
    close();
    renameOver(temporary, path);
    if (flush) ifPossible(() => usingFile(dir, 'r', fs.fsyncSync));
  };
  return { commit, release };
}

/** Newlines in the encoding of `text`. At the end of YAML, JSON, PEM or a token they mean nothing. */
function paddingFor(text: Buffer, length: number): Buffer {
  const newline = Buffer.from(NEWLINES[getBOMEncoding(text) ?? 'utf-8'], 'hex');
  // Whole characters, and no byte more: that one could need another block of a full disk.
  return Buffer.alloc(Math.max(length + (length % newline.length), 0), newline);
}

/** Grows the file to `size` without changing its meaning, or leaves it as it was. Returns what it then holds. */
function pad(fd: number, size: number): { before: Buffer; after: Buffer } {
  const before = fs.readFileSync(fd);
  const padding = paddingFor(before, size - before.length);
  try {
    writeAt(fd, padding, before.length);
    fs.fsyncSync(fd);
  } catch (error) {
    fs.ftruncateSync(fd, before.length);
    throw error;
  }
  return { before, after: Buffer.concat([before, padding]) };
}

/** Space comes first, and one write covers all of the old text, so the file is never empty or cut short. */
function writeInPlace(fd: number, bytes: Buffer, mode: number): void {
  const { length } = pad(fd, bytes.length).after;
  // Only its owner can change the mode of a shared file.
  ifPossible(() => fs.fchmodSync(fd, mode));
  writeAt(fd, Buffer.concat([bytes, paddingFor(bytes, length - bytes.length)]), 0);
  fs.ftruncateSync(fd, bytes.length);
  fs.fsyncSync(fd);
}

/** Reserves space inside the file. Returns a function that gives it back, unless the file has been written since. */
function reserveInPlace(path: string, size: number): () => void {
  const { before, after } = usingFile(path, 'r+', (fd) => pad(fd, size));
  return () =>
    ifPossible(() =>
      usingFile(path, 'r+', (fd) => fs.readFileSync(fd).equals(after) && fs.ftruncateSync(fd, before.length)),
    );
}

/** Fails unless `file` is absent, or an ordinary file that this user is allowed to write. Returns its status. */
export function checkWritable(file: string): fs.Stats | undefined {
  const refuse = (reason: string, fix: string): KubecredError =>
    new KubecredError('file-unwritable', `cannot write ${file}: ${reason}`, { fix, details: { file } });
  return writing(file, () => {
    const stats = fs.statSync(file, { throwIfNoEntry: false });
    if (!stats) return undefined;
    if (!stats.isFile()) {
      throw refuse(`it is ${stats.isDirectory() ? 'a directory' : 'a device or a pipe'}`, 'Name an ordinary file.');
    }
    // The rule of Linux's fs.protected_regular: in a directory such as /tmp, anyone could have prepared the file.
    const dir = fs.statSync(dirname(resolveLinks(file)));
    const isForeign = stats.uid !== dir.uid && stats.uid !== (process.geteuid?.() ?? stats.uid);
    if (isForeign && (dir.mode & SHARED_DIRECTORY) === SHARED_DIRECTORY) {
      throw refuse('it belongs to another user, in a directory that all users share', 'Choose another path.');
    }
    return usingFile(file, O_RDWR | O_NONBLOCK, (fd) => fs.fstatSync(fd));
  });
}

function reserve(file: string, size: number, widestMode: number | undefined): Reservation {
  const stats = checkWritable(file);
  const path = resolveLinks(file);
  if (!stats) return createReplacement(path, { mode: widestMode ?? 0o600, size, flush: true });

  const mode = stats.mode & (widestMode ?? 0o7777);
  // There is none for a file with hard links, a full or read-only directory, or an owner that cannot be kept.
  let replacement =
    stats.nlink > 1 ? undefined : ifPossible(() => createReplacement(path, { mode, owner: stats, size, flush: true }));
  let unpad: (() => void) | undefined;
  const release = (): void => {
    replacement?.release();
    unpad?.();
  };
  try {
    // A file that is mounted from another disk gains nothing from space in its directory.
    if (size > 0 && (!replacement || stats.dev !== fs.statSync(dirname(path)).dev)) unpad = reserveInPlace(path, size);
  } catch (error) {
    release();
    throw error;
  }
  const commit = (content: string | Buffer): void => {
    try {
      if (replacement) return replacement.commit(content);
    } catch {
      // A mount point cannot be renamed over (EBUSY), nor can an open file on Windows.
      replacement?.release();
      replacement = undefined;
    }
    usingFile(path, 'r+', (fd) => writeInPlace(fd, Buffer.from(content), mode));
  };
  return { commit, release };
}

/**
 * Sets aside `size` bytes for the next content of a text file, or fails as the write would. Call it before spending
 * something that works once, such as a refresh token. Until the commit, the file may end in extra newlines.
 * Symbolic links are followed. An existing file keeps its owner, and the part of its mode that `mode` allows.
 * A new file gets `mode`, or 0600.
 */
export function reserveWrite(file: string, size: number, mode?: number): Reservation {
  const reservation = writing(file, () => reserve(file, size, mode));
  return { ...reservation, commit: (content) => writing(file, () => reservation.commit(content)) };
}

export function commitOnce(reservation: Reservation, content: string | Buffer): void {
  try {
    reservation.commit(content);
  } finally {
    reservation.release();
  }
}

/** Writes a file by the rules of {@link reserveWrite}. A failure leaves it as it was. */
export function writeAtomic(file: string, content: string | Buffer, mode?: number): void {
  commitOnce(reserveWrite(file, 0, mode), content);
}

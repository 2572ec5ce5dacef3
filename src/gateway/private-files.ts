import { randomBytes } from 'node:crypto';
import * as fs from 'node:fs';
import { delimiter, dirname, isAbsolute, join } from 'node:path';
import { KubecredError, systemCode, usageError } from '../core/error.js';
import { MIB, unwritable } from '../core/files.js';
import { envOf, type Host } from '../core/host.js';
import { shellCommand } from '../core/text.js';
import { homeOf } from '../kubeconfig/locate.js';

// These folders may be open to a sandbox, which could plant a link to a file outside. So no link is ever followed.

const { O_RDONLY, O_NOFOLLOW, O_NONBLOCK } = fs.constants;
const STICKY = 0o1000;

/** Windows has no owners in this sense. There, a profile's folders are private by inheritance. */
export function isOwn({ uid }: fs.Stats): boolean {
  return uid === (process.getuid?.() ?? uid);
}

function unsafeError(dir: string, reason: string): KubecredError {
  return new KubecredError('folder-unsafe', `secrets cannot be kept in ${dir}: ${reason}`, {
    fix: `Use a folder that is your own, and that only you may write to. To see this one:\n  ${shellCommand('ls', '-ld', dir)}`,
  });
}

function attempt<T>(path: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw error instanceof KubecredError ? error : unwritable(path, error);
  }
}

/** Creates, or checks, a folder in which no other user can swap what we put there. */
export function ensureParent(dir: string): void {
  attempt(dir, () => {
    if (fs.statSync(dir, { throwIfNoEntry: false })?.isDirectory() === false) {
      throw unsafeError(dir, 'it is not a folder');
    }
    fs.mkdirSync(dir, { recursive: true, mode: 0o700 });
    const stats = fs.statSync(dir);
    if (!process.getuid || stats.mode & STICKY) return;
    if (!isOwn(stats) && stats.uid !== 0) throw unsafeError(dir, 'it belongs to another user');
    if (stats.mode & 0o002) throw unsafeError(dir, 'every user may write to it');
  });
}

/** Fails unless an existing `dir` is a real folder of the user's own. One that others could only read is closed. */
export function checkPrivateFolder(dir: string): boolean {
  return attempt(dir, () => {
    const stats = fs.lstatSync(dir, { throwIfNoEntry: false });
    if (!stats) return false;
    if (stats.isSymbolicLink()) throw unsafeError(dir, 'it is a symbolic link');
    if (!stats.isDirectory()) throw unsafeError(dir, 'it is not a folder');
    if (!process.getuid) return true;
    if (!isOwn(stats)) throw unsafeError(dir, 'it belongs to another user');
    if (stats.mode & 0o022) throw unsafeError(dir, 'other users may write to it');
    if ((stats.mode & 0o777) !== 0o700) fs.chmodSync(dir, 0o700);
    return true;
  });
}

export function ensurePrivateFolder(dir: string): string {
  if (checkPrivateFolder(dir)) return dir;
  ensureParent(dirname(dir));
  attempt(dir, () => fs.mkdirSync(dir, { recursive: true, mode: 0o700 }));
  checkPrivateFolder(dir);
  return dir;
}

/** Replaces a file in one step, with mode 0600. */
export function writePrivate(file: string, text: string): void {
  const temporary = `${file}.${randomBytes(6).toString('hex')}.tmp`;
  attempt(file, () => {
    try {
      fs.writeFileSync(temporary, text, { flag: 'wx', mode: 0o600 });
      fs.renameSync(temporary, file);
    } catch (error) {
      fs.rmSync(temporary, { force: true });
      throw error;
    }
  });
}

/** Returns nothing for a file that is absent, or that is a link, a device or too large to be one of ours. */
export function readPrivate(file: string): Buffer | undefined {
  return attempt(file, () => {
    let fd: number | undefined;
    try {
      fd = fs.openSync(file, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
      const stats = fs.fstatSync(fd);
      return stats.isFile() && stats.size <= 64 * MIB ? fs.readFileSync(fd) : undefined;
    } catch (error) {
      if (systemCode(error) === 'ENOENT' || systemCode(error) === 'ELOOP') return undefined;
      throw error;
    } finally {
      if (fd !== undefined) fs.closeSync(fd);
    }
  });
}

export function userHome(host: Host): string {
  return homeOf(host) ?? process.getBuiltinModule('node:os').homedir();
}

/** Where `run` and the agent keep their own files. It may not exist yet. */
export function locateStateFolder(host: Host): string {
  const named = envOf(host, 'XDG_STATE_HOME') ?? (host.platform === 'win32' ? envOf(host, 'LOCALAPPDATA') : undefined);
  return join(named && isAbsolute(named) ? named : join(userHome(host), '.local', 'state'), 'kubecred');
}

/** KUBECONFIG is a list, with no way to escape its separator. */
export function checkListable(file: string): void {
  if (!file.includes(delimiter)) return;
  throw usageError(
    `KUBECONFIG cannot name ${file}, since it holds "${delimiter}"`,
    'Use a folder without that character.',
  );
}

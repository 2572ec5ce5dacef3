// The file system of an isolated command, as arguments for bubblewrap. A later mount covers an earlier one.
import { lstatSync, readdirSync, readlinkSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { realPath } from '../../core/files.js';
import { isInside, kindOfFile, type LoginPath } from './login-paths.js';
import type { Share } from './shares.js';

export interface Layout {
  readonly home: string;
  readonly shares: readonly Share[];
  readonly logins: readonly LoginPath[];
  /** Files that the command must not change, even inside a writable share. */
  readonly locked: readonly string[];
}

const SYSTEM = '/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /opt /nix/store'.split(' ');
const FRESH_MOUNTS = ['--proc', '/proc', '--dev', '/dev', '--tmpfs', '/tmp', '--tmpfs', '/var/tmp'];
const READABLE_BY_ALL = 0o004;

function systemMounts(): string[] {
  const folders = SYSTEM.flatMap((path) => {
    const stats = lstatSync(path, { throwIfNoEntry: false });
    if (!stats) return [];
    return stats.isSymbolicLink() ? ['--symlink', readlinkSync(path), path] : ['--ro-bind', path, path];
  });
  // With systemd-resolved, it is a link into /run.
  const resolver = realPath('/etc/resolv.conf');
  return [...folders, ...(isInside(resolver, '/etc') ? [] : ['--ro-bind-try', resolver, resolver])];
}

/** What only its owner or group may read. A command that runs as root could read it all. */
function privateEntries(folder: string): string[] {
  try {
    return readdirSync(folder).flatMap((name) => {
      const path = join(folder, name);
      const stats = lstatSync(path, { throwIfNoEntry: false });
      if (stats && !(stats.mode & READABLE_BY_ALL)) return [path];
      return stats?.isDirectory() ? privateEntries(path) : [];
    });
  } catch {
    return [folder];
  }
}

function hidingMounts({ logins }: Layout): string[] {
  const isPrivate = (path: string): boolean => kindOfFile(path) === 'file' && !(statSync(path).mode & READABLE_BY_ALL);
  const secrets = logins
    .filter(({ kind, path }) => kind === 'secret' || isPrivate(path))
    .map(({ path }) => realPath(path));
  const visible = secrets.filter((path) => SYSTEM.some((folder) => isInside(path, folder)));
  const hidden = [...new Set([...visible, ...privateEntries('/etc')])];
  return hidden
    .filter((path) => !hidden.some((other) => other !== path && isInside(path, other)))
    .flatMap((path) => {
      const kind = kindOfFile(path);
      if (!kind) return [];
      return kind === 'folder' ? ['--tmpfs', path] : ['--ro-bind', '/dev/null', path];
    });
}

/** A mount point cannot be renamed or removed, so each folder on the way to the file becomes one. */
function lockedShares(file: string, shares: readonly Share[]): Share[] {
  const isWritable = (path: string): boolean =>
    shares.filter((share) => isInside(path, share.path)).toSorted((a, b) => b.path.length - a.path.length)[0]
      ?.writable ?? false;
  if (!isWritable(file) || kindOfFile(file) !== 'file') return [];
  const result = [{ path: file, alias: file, writable: false }];
  for (let path = dirname(file); isWritable(path); path = dirname(path))
    result.push({ path, alias: path, writable: true });
  return result;
}

export function isVisible(path: string, { home, shares }: Layout): boolean {
  const inSystem = SYSTEM.some((folder) => isInside(path, folder)) && (home === '/' || !isInside(path, home));
  return inSystem || shares.some((share) => isInside(path, share.path));
}

export function planMounts(layout: Layout): string[] {
  const { home, shares, locked } = layout;
  // Outer folders come first. Of two mounts on one path, the read-only one wins.
  const ordered = [...shares, ...locked.flatMap((file) => lockedShares(realPath(file), shares))].sort(
    (a, b) => a.path.length - b.path.length || Number(b.writable) - Number(a.writable),
  );
  const aliases = new Map(
    shares.filter(({ alias }) => !isVisible(alias, layout)).map(({ alias, path }) => [alias, path]),
  );
  return [
    ...systemMounts(),
    ...hidingMounts(layout),
    ...FRESH_MOUNTS,
    ...(home === '/' ? [] : ['--tmpfs', home]),
    ...ordered.flatMap(({ path, writable }) => [writable ? '--bind' : '--ro-bind', path, path]),
    ...[...aliases].flatMap(([alias, path]) => ['--symlink', path, alias]),
  ];
}

import { lstatSync, readlinkSync, statSync } from 'node:fs';
import { basename, dirname, isAbsolute, join } from 'node:path';
import { ifPossible, realPath } from '../../core/files.js';

export interface Link {
  /** Its folder has no link in it. */
  readonly path: string;
  readonly target: string;
}

// Linux's limit, from path_resolution(7).
const MAX_LINKS = 40;

/** Both paths are absolute and clean. A folder is inside itself. */
export function isInside(path: string, folder: string): boolean {
  return folder === '/' || path === folder || path.startsWith(`${folder}/`);
}

/** A socket counts as a file. A device or a pipe is neither. */
export function kindOfFile(path: string): 'file' | 'folder' | undefined {
  const stats = ifPossible(() => statSync(path, { throwIfNoEntry: false }));
  if (stats?.isDirectory()) return 'folder';
  return stats?.isFile() || stats?.isSocket() ? 'file' : undefined;
}

/** Changes when the path is replaced. A new file often gets the inode number of one that was removed. */
export function identityOf(path: string): string | undefined {
  const stats = ifPossible(() => statSync(path, { bigint: true, throwIfNoEntry: false }));
  return stats && `${stats.dev} ${stats.ino} ${stats.birthtimeNs}`;
}

/** The folders above `path`, the nearest first, without the root. */
export function foldersAbove(path: string): string[] {
  const parent = dirname(path);
  return parent === '/' ? [] : [parent, ...foldersAbove(parent)];
}

/** Each entry that leads to the path. Whoever can replace a link on the way chooses the file. */
export function stepsTo(path: string): string[] {
  if (path === dirname(path)) return [];
  return [...stepsTo(dirname(path)), join(realPath(dirname(path)), basename(path)), realPath(path)];
}

/** The symbolic links that the system follows to open `path`, in order. */
export function linksTo(path: string): Link[] {
  const links: Link[] = [];
  const names = path.split('/');
  let folder = '/';
  for (let name = names.shift(); name !== undefined && links.length < MAX_LINKS; name = names.shift()) {
    const entry = join(folder, name);
    if (!ifPossible(() => lstatSync(entry).isSymbolicLink())) {
      folder = entry;
      continue;
    }
    const target = readlinkSync(entry);
    links.push({ path: entry, target });
    names.unshift(...target.split('/'));
    if (isAbsolute(target)) folder = '/';
  }
  return links;
}

// The mounts that cover each login that a sandbox would otherwise show.
import { readdirSync, readlinkSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { ifPossible, realPath } from '../../core/files.js';
import { isSecret, type LoginPath } from './login-path.js';
import { bind, emptyFolder, type Mount, symlink, unreadableFile, visibilityOf } from './mounts.js';
import { isInside, kindOfFile } from './paths.js';

export interface Masks {
  readonly mounts: readonly Mount[];
  /** Linux removes a mount whose file is replaced from outside, and the new file is then visible. */
  readonly watched: readonly LoginPath[];
}

const MAX_FROZEN_ENTRIES = 64;
const STICKY = 0o1000;

/**
 * Shows the folder with the entries that it has now, so that a file which replaces one of them later stays unseen.
 * Nothing can be added to it either, so this is not done to a folder that the command may work in.
 */
function freezeFolder(folder: string, shows: Mount['shows'], mayFreeze: (entries: string[]) => boolean): Mount[] {
  const entries = ifPossible(() => readdirSync(folder, { withFileTypes: true }));
  if (!shows || !entries || entries.length > MAX_FROZEN_ENTRIES || statSync(folder).mode & STICKY) return [];
  if (!mayFreeze(entries.map(({ name }) => join(folder, name)))) return [];
  return [
    emptyFolder(folder, true),
    ...entries.map((entry) => {
      const path = join(folder, entry.name);
      return entry.isSymbolicLink() ? symlink(path, readlinkSync(path)) : bind(path, shows);
    }),
  ];
}

/** `base` is the file system without the masks. The command works in `workFolders`. */
export function planMasks(logins: readonly LoginPath[], base: readonly Mount[], workFolders: readonly string[]): Masks {
  const real = new Map(logins.map(({ path }) => [path, realPath(path)]));
  const realOf = ({ path }: LoginPath): string => real.get(path) ?? path;
  const loginFiles = new Set([...real].flat());
  const isWorkFolder = (path: string): boolean => workFolders.some((folder) => isInside(folder, path));
  const hidden = logins.filter((login) => {
    const path = realOf(login);
    const isHidden = isSecret(login) || login.kind === 'private' || login.kind === 'script';
    return isHidden && visibilityOf(path, base) && !isWorkFolder(path);
  });
  const folders = [...new Set(hidden.map(realOf))].filter((path) => kindOfFile(path) === 'folder');
  const outermost = hidden.filter((login) => !folders.some((folder) => isInside(dirname(realOf(login)), folder)));

  const frozen = new Map<string, Mount[]>();
  const freeze = (folder: string, { kind }: LoginPath): boolean => {
    if (isWorkFolder(folder) || folders.some((other) => isInside(folder, other))) return false;
    const mayFreeze = (entries: string[]): boolean =>
      kind === 'rotating' || entries.every((path) => loginFiles.has(path));
    if (!frozen.get(folder)?.length) frozen.set(folder, freezeFolder(folder, visibilityOf(folder, base), mayFreeze));
    return Boolean(frozen.get(folder)?.length);
  };

  const masks: Mount[] = [];
  const watched: LoginPath[] = [];
  for (const login of outermost) {
    const path = realOf(login);
    const kind = kindOfFile(path);
    if (kind) masks.push(kind === 'folder' ? emptyFolder(path, true) : unreadableFile(path));
    if (!isSecret(login)) continue;
    // A projected volume rotates a file by changing a link beside it.
    const parents = kind === 'file' ? [dirname(path), realPath(dirname(login.path))] : [];
    const [isFrozen] = parents.map((folder) => freeze(folder, login));
    if (!isFrozen) watched.push(login);
  }
  return { mounts: [...[...frozen.values()].flat(), ...masks], watched };
}

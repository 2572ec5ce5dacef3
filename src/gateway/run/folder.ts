import { randomBytes } from 'node:crypto';
import { existsSync, lstatSync, readdirSync, readlinkSync, rmdirSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, dirname, isAbsolute, join } from 'node:path';
import { envOf, type Host } from '../../core/host.js';
import { ifPossible } from '../../core/files.js';
import { ensureParent, ensurePrivateFolder, isOwn, openPrivateFolder, removeTree } from '../../core/private-folder.js';
import { isRunning, processSpace } from '../../core/processes.js';
import { locateStateFolder } from '../../credentials/state-folder.js';

export interface RunFolder {
  readonly dir: string;
  /** Reaches this folder even if a sandbox has put a link in its place. */
  write(name: string, text: string): void;
  remove(): void;
}

// The name says whose a folder is, so that there is no moment at which it exists unclaimed.
const NAME = /^kubecred-run-(\d+)-([\da-f]{8})-[\da-f]{8}$/;
const MAX_ATTEMPTS = 3;

function remove(path: string): void {
  ifPossible(() => isOwn(lstatSync(path)) && removeTree(path));
}

/** The entries of `dir` that are named for a process of this machine. */
function claimsIn(dir: string): { readonly path: string; readonly pid: number }[] {
  const space = processSpace();
  return (ifPossible(() => readdirSync(dir)) ?? []).flatMap((name) => {
    const [, pid, itsSpace] = NAME.exec(name) ?? [];
    return itsSpace === space ? { path: join(dir, name), pid: Number(pid) } : [];
  });
}

function abandonedIn(dir: string): string[] {
  return claimsIn(dir).flatMap(({ path, pid }) => (isRunning(pid) ? [] : path));
}

/** The session's folder is in memory and goes at logout. After su, the variable may name another user's. */
function locateSessionFolder(host: Host): string | undefined {
  const folder = envOf(host, 'XDG_RUNTIME_DIR');
  return folder && isAbsolute(folder) && existsSync(folder) && isOwn(lstatSync(folder)) ? folder : undefined;
}

/**
 * Where runs keep their folders, the preferred place first. With one parent, a sandbox can hide those of runs that
 * start after it. It is removed whenever it is empty.
 */
export function locateRuntimeFolders(host: Host): string[] {
  const session = locateSessionFolder(host);
  const temporary = join(tmpdir(), `kubecred-${process.getuid?.() ?? 'runs'}`);
  return session ? [join(session, 'kubecred'), temporary] : [temporary];
}

/** It has a link to each run's folder, and a file for each sandbox: see sandbox/views.ts. */
function locateRegister(host: Host): string {
  return join(locateStateFolder(host), 'runs');
}

/** The folders of this user's runs, wherever they were put. */
export function listRunFolders(host: Host): string[] {
  const register = locateRegister(host);
  const names = ifPossible(() => readdirSync(register)) ?? [];
  return names.flatMap((name) => ifPossible(() => readlinkSync(join(register, name))) ?? []);
}

/** The entries of processes that are running. */
export function listRegister(host: Host): ReturnType<typeof claimsIn> {
  return claimsIn(locateRegister(host)).filter(({ pid }) => isRunning(pid));
}

/** The path for a new entry of this process. Nothing with a read-only home. */
export function createRegisterEntry(host: Host, name = createName()): string | undefined {
  return ifPossible(
    () => ensurePrivateFolder(locateStateFolder(host)) && join(ensurePrivateFolder(locateRegister(host)), name),
  );
}

/** Has each sandbox that starts from now on hide the folder. Returns the function that ends that. */
export function registerFolder(dir: string, host: Host): () => void {
  const link = createRegisterEntry(host, NAME.test(basename(dir)) ? basename(dir) : undefined);
  if (link) ifPossible(() => symlinkSync(dir, link, 'junction'));
  return () => link && remove(link);
}

function createName(): string {
  return `kubecred-run-${process.pid}-${processSpace()}-${randomBytes(4).toString('hex')}`;
}

/** Returns nothing if another user has taken the runtime folder's name. */
function claimIn(runtime: string): string | undefined {
  // A run that ends removes the parent, perhaps between the two steps.
  for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
    const dir = ifPossible(() => ensurePrivateFolder(join(ensurePrivateFolder(runtime), createName())));
    if (dir) return dir;
  }
  return undefined;
}

function release(dir: string): void {
  remove(dir);
  ifPossible(() => rmdirSync(dirname(dir)));
}

/** Keeps the runtime folders from being removed and made again, which would undo a mount on them. */
export function holdRuntimeFolders(host: Host): () => void {
  const claims = locateRuntimeFolders(host).flatMap((runtime) => claimIn(runtime) ?? []);
  return () => claims.forEach(release);
}

/** Removes the folders of runs that were killed. */
function removeAbandoned(register: string, parents: readonly string[]): void {
  for (const link of abandonedIn(register)) {
    const target = ifPossible(() => readlinkSync(link));
    if (target && basename(target) === basename(link)) remove(target);
    remove(link);
  }
  parents.flatMap(abandonedIn).forEach(remove);
}

/** A private folder for one run, below `parent` or else in the runtime folder. */
export function createRunFolder(host: Host, parent?: string): RunFolder {
  const runtimes = locateRuntimeFolders(host);
  const [runtime = ''] = runtimes;
  const place = parent ?? dirname(runtime);
  ensureParent(place);
  removeAbandoned(locateRegister(host), [place, ...runtimes]);

  const claimed = parent === undefined ? claimIn(runtime) : undefined;
  const dir = claimed ?? join(place, createName());
  const folder = openPrivateFolder(dir);
  const unregister = registerFolder(dir, host);
  return {
    dir,
    write: (file, text) => folder.write(file, text),
    remove() {
      // The command may have moved the folder, and the credentials with it.
      ifPossible(() => folder.empty());
      folder.close();
      (claimed ? release : remove)(dir);
      unregister();
    },
  };
}

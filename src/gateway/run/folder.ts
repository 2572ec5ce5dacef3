import { randomBytes } from 'node:crypto';
import { existsSync, lstatSync, readdirSync, readlinkSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, isAbsolute, join } from 'node:path';
import { envOf, type Host } from '../../core/host.js';
import { ifPossible } from '../../core/files.js';
import { ensureParent, ensurePrivateFolder, isOwn, removeTree } from '../../core/private-folder.js';
import { isRunning, processSpace } from '../../core/processes.js';
import { locateStateFolder } from '../private-files.js';

export interface RunFolder {
  readonly dir: string;
  remove(): void;
}

// The name says whose a folder is, so that there is no moment at which it exists unclaimed.
const NAME = /^kubecred-run-(\d+)-([\da-f]{8})-[\da-f]{8}$/;

function remove(path: string): void {
  ifPossible(() => isOwn(lstatSync(path)) && removeTree(path));
}

function abandonedIn(dir: string, space: string): string[] {
  const names = (ifPossible(() => readdirSync(dir)) ?? []).filter((name) => {
    const [, pid, itsSpace] = NAME.exec(name) ?? [];
    return itsSpace === space && !isRunning(Number(pid));
  });
  return names.map((name) => join(dir, name));
}

/** The runtime folder is in memory and goes at logout. After su, the variable may name another user's. */
function defaultParent(host: Host): string {
  const runtime = envOf(host, 'XDG_RUNTIME_DIR');
  if (runtime && isAbsolute(runtime) && existsSync(runtime) && isOwn(lstatSync(runtime))) return runtime;
  return tmpdir();
}

/** A private folder for one run. It first sweeps those of runs that were killed, wherever they were put. */
export function createRunFolder(host: Host, parent = defaultParent(host)): RunFolder {
  ensureParent(parent);
  const space = processSpace();
  const register = ifPossible(() => ensurePrivateFolder(join(ensurePrivateFolder(locateStateFolder(host)), 'runs')));
  for (const link of register ? abandonedIn(register, space) : []) {
    const folder = ifPossible(() => readlinkSync(link));
    if (folder && basename(folder) === basename(link)) remove(folder);
    remove(link);
  }
  abandonedIn(parent, space).forEach(remove);

  const name = `kubecred-run-${process.pid}-${space}-${randomBytes(4).toString('hex')}`;
  const dir = ensurePrivateFolder(join(parent, name));
  if (register) ifPossible(() => symlinkSync(dir, join(register, name), 'junction'));
  return { dir, remove: () => [dir, ...(register ? [join(register, name)] : [])].forEach(remove) };
}

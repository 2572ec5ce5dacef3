import { randomBytes } from 'node:crypto';
import { existsSync, lstatSync, readdirSync, readlinkSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, isAbsolute, join } from 'node:path';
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

/** A private folder for one run. It first removes those of runs that were killed, wherever they were put. */
export function createRunFolder(host: Host, parent = defaultParent(host)): RunFolder {
  ensureParent(parent);
  const space = processSpace();
  const register = ifPossible(() => ensurePrivateFolder(join(ensurePrivateFolder(locateStateFolder(host)), 'runs')));
  for (const link of register ? abandonedIn(register, space) : []) {
    const target = ifPossible(() => readlinkSync(link));
    if (target && basename(target) === basename(link)) remove(target);
    remove(link);
  }
  abandonedIn(parent, space).forEach(remove);

  const name = `kubecred-run-${process.pid}-${space}-${randomBytes(4).toString('hex')}`;
  const dir = join(parent, name);
  const folder = openPrivateFolder(dir);
  if (register) ifPossible(() => symlinkSync(dir, join(register, name), 'junction'));
  return {
    dir,
    write: (file, text) => folder.write(file, text),
    remove() {
      // The command may have moved the folder, and the credentials with it.
      ifPossible(() => folder.empty());
      folder.close();
      [dir, ...(register ? [join(register, name)] : [])].forEach(remove);
    },
  };
}

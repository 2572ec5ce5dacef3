// What an isolated command needs in order to start: its file, its package, its interpreter, and the links to them.
import { existsSync, readFileSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { isMapping, parseJson } from '../../core/encoding.js';
import { ifPossible, isFile, realPath } from '../../core/files.js';
import type { Host } from '../../core/host.js';
import { findCommand } from '../../credentials/exec/find-command.js';
import { userHome } from '../../credentials/state-folder.js';
import { wordsOf } from './plugin-paths.js';
import { foldersAbove, isInside, type Link, linksTo } from './paths.js';
import { interpretersOf } from './scripts.js';

export interface ToolFiles {
  /** Files and folders, without links. */
  readonly paths: readonly string[];
  readonly links: readonly Link[];
}

const INTERPRETER = /^(?:node|bun|deno|python|pypy|ruby|perl|java)[\d.]*$/;
const SHELL = /^(?:ba|da|z)?sh$/;
const LAUNCHER = /^(?:env|nice|nohup|stdbuf|time|timeout|watch|xargs)$/;
/** The parts of an installation that hold code. Its etc may hold a registry's token. */
const INSTALLED = ['bin', 'lib', 'lib64', 'libexec', 'share', 'ssl', 'conf', 'pyvenv.cfg'];

function isPackage(folder: string): boolean {
  const manifest = ifPossible(() => parseJson(readFileSync(join(folder, 'package.json'), 'utf8')));
  return isMapping(manifest) && manifest.name !== undefined;
}

/** An installed package finds its dependencies beside it. One that is linked from its source finds them above too. */
function nodePackageOf(file: string): string[] {
  const above = foldersAbove(file);
  const installed = above.findLast((folder) => basename(folder) === 'node_modules');
  if (installed) return [installed];
  const isScript = interpretersOf(file).some((program) => /^(?:node|bun)$/.test(basename(program)));
  if (!isScript && !/\.[cm]?[jt]s$/.test(file)) return [];
  const root = above.find(isPackage);
  return [...(root ? [root] : []), ...above.map((folder) => join(folder, 'node_modules'))];
}

/** For PREFIX/bin/NAME, as nvm, conda, pipx and a virtual environment install it, and for a version manager's shim. */
function installationOf(file: string, home: string): string[] {
  const prefix = dirname(dirname(file));
  const [homebrew] = /^.*(?=\/Cellar\/)/.exec(file) ?? [];
  if (homebrew) return ['Cellar', 'opt', ...INSTALLED].map((name) => join(homebrew, name));
  if (basename(dirname(file)) === 'shims') return [prefix, join(home, '.tool-versions')];
  if (basename(dirname(file)) !== 'bin' || isInside(home, prefix)) return [];
  // pip installs there for one user, and the rest of it is that user's data.
  if (prefix === join(home, '.local')) return [join(prefix, 'lib')];
  return existsSync(join(prefix, 'lib')) ? INSTALLED.map((name) => join(prefix, name)) : [];
}

/** The command, the script of an interpreter, and each word that `sh -c`, `env` or `timeout` may look for on PATH. */
export function listPrograms([command = '', ...args]: readonly string[], host: Host): string[] {
  const name = basename(command);
  const script = (INTERPRETER.test(name) || SHELL.test(name)) && args.find((arg) => !arg.startsWith('-'));
  const words = SHELL.test(name) || LAUNCHER.test(name) ? wordsOf(args, host) : [];
  const names = words.filter((word) => /^\w[\w.+-]*$/.test(word));
  return [...new Set([command, ...(script ? [resolve(host.cwd, script)] : []), ...names])];
}

/** `canChange` says where an earlier command may have left a link, which must not bring in a file from outside. */
export function findToolFiles(
  commands: readonly string[],
  canChange: (path: string) => boolean,
  host: Host,
): ToolFiles {
  const home = realPath(userHome(host));
  const paths = new Set<string>();
  const links: Link[] = [];
  const started = new Set<string>();
  const show = (path: string): boolean => {
    const [chain, real] = [linksTo(path), realPath(path)];
    const isPlanted = chain.some((link) => canChange(link.path)) && !canChange(real);
    // A virtual environment in the current folder links to its interpreter.
    const isInterpreter = INTERPRETER.test(basename(real)) && findCommand(real, host)?.state === 'runnable';
    if (!existsSync(real) || (isPlanted && !isInterpreter)) return false;
    links.push(...chain);
    paths.add(real);
    return true;
  };
  const add = (command: string, isWanted: (file: string) => boolean): void => {
    const found = findCommand(command, host);
    if (!found || !isFile(found.file) || started.has(found.file) || !isWanted(found.file)) return;
    started.add(found.file);
    if (!show(found.file)) return;
    const real = realPath(found.file);
    const called = join(realPath(dirname(found.file)), basename(found.file));
    const environment = existsSync(join(dirname(dirname(called)), 'pyvenv.cfg')) ? installationOf(called, home) : [];
    for (const path of [...nodePackageOf(real), ...installationOf(real, home), ...environment]) show(path);
    const isTrusted = !canChange(real);
    for (const program of interpretersOf(real)) {
      add(program, (file) => isTrusted || !program.includes('/') || INTERPRETER.test(basename(file)));
    }
  };
  for (const command of commands) add(command, () => true);
  return { paths: [...paths], links };
}

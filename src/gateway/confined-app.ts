// Snaps and Flatpaks, which bring a sandbox of their own.
import { existsSync, readlinkSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { usageError } from '../core/error.js';
import type { Host } from '../core/host.js';
import { quote } from '../core/text.js';
import { findCommand } from '../credentials/exec/find-command.js';
import { userHome } from '../credentials/state-folder.js';

export interface ConfinedApp {
  readonly kind: 'snap' | 'flatpak';
  /** A snap's instance name, or a Flatpak's application ID. */
  readonly name: string;
}

const NAMES = {
  snap: /^[a-z\d][a-z\d-]*(?:_[a-z\d]+)?$/,
  flatpak: /^[A-Za-z_][\w-]*(?:\.[\w-]+){2,}$/,
} as const;

// Options of `flatpak run` whose value, given as a word of its own, may look like an application ID.
const FLATPAK_VALUE_OPTION = /^--(?:command|runtime|runtime-version|branch|cwd|persist|(?:no)?filesystem|.*-name)$/;
const MAX_LINKS = 16;

function named(kind: ConfinedApp['kind'], name: string | undefined): ConfinedApp | undefined {
  return name && NAMES[kind].test(name) ? { kind, name } : undefined;
}

/** `file`, and each path that it links to in turn. */
function linkChain(file: string): string[] {
  const chain = [file];
  try {
    for (let last = file; chain.length < MAX_LINKS; chain.push(last)) last = resolve(dirname(last), readlinkSync(last));
  } catch {
    // The last one is not a link.
  }
  return chain;
}

function fromArguments(launcher: string, args: readonly string[]): ConfinedApp | undefined {
  const start = args.findIndex((arg) => !arg.startsWith('-'));
  const rest = args[start] === 'run' ? args.slice(start + 1) : [];
  if (launcher === 'snap') return named('snap', rest.find((arg) => !arg.startsWith('-'))?.split('.')[0]);
  // The application may be written as ID, ID//BRANCH or app/ID/ARCH/BRANCH.
  return rest
    .filter((_, index) => !FLATPAK_VALUE_OPTION.test(rest[index - 1] ?? ''))
    .map((arg) => named('flatpak', arg.replace(/^app\//, '').split('/')[0]))
    .find(Boolean);
}

/** The sandbox that a command line starts, if it is one that can be recognised from outside. */
export function detectSandbox([command = '', ...args]: readonly string[], host: Host): ConfinedApp | undefined {
  const launcher = basename(command);
  if (launcher === 'snap' || launcher === 'flatpak') return fromArguments(launcher, args);
  const found = findCommand(command, host);
  const chain = found ? linkChain(found.file) : [];
  const exported = chain.find((file) => dirname(file).endsWith('/flatpak/exports/bin'));
  if (exported) return named('flatpak', basename(exported));
  // An alias links to SNAP.APP, which links to the snap program.
  const isSnapApp = (file: string, index: number): boolean =>
    basename(file) !== 'snap' && (dirname(file).endsWith('/snap/bin') || basename(chain[index + 1] ?? '') === 'snap');
  return named('snap', basename(chain.findLast(isSnapApp) ?? '').split('.')[0]);
}

/** The folder that a sandbox can always read, at the same path inside and outside. */
export function sharedFolder({ kind, name }: ConfinedApp, host: Host): string {
  if (!NAMES[kind].test(name)) {
    throw kind === 'snap'
      ? usageError(`${quote(name)} is not the name of a snap`, 'Use a name that "snap list" shows, such as fluxctl.')
      : usageError(
          `${quote(name)} is not a Flatpak ID`,
          'Use an ID that "flatpak list" shows, such as org.example.App.',
        );
  }
  const home = userHome(host);
  if (kind === 'flatpak') return join(home, '.var', 'app', name);
  const hidden = join(home, '.snap', 'data', name);
  return join(existsSync(hidden) ? hidden : join(home, 'snap', name), 'common');
}

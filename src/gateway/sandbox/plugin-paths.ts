// What a plugin's command line and the settings of a cloud's CLI show of the files that they log in with.
import { basename } from 'node:path';
import { realPath } from '../../core/files.js';
import type { Host } from '../../core/host.js';
import { findCommand } from '../../credentials/exec/find-command.js';
import { expandPath, splitCommand } from '../../credentials/plugin-flags.js';
import type { CloudSetting } from './cloud-settings.js';
import { type LoginPath, loginPaths } from './login-path.js';
import { kindOfFile } from './paths.js';
import { interpretersOf } from './scripts.js';

interface Program {
  readonly command?: string;
  readonly args?: readonly string[];
  readonly env?: readonly { readonly name: string; readonly value: string }[];
}

interface Value {
  readonly value: string;
  /** What its flag or variable says that it names. */
  readonly names?: 'file' | 'folder';
}

/** Scripts that start other programs, or that come with the system. Hiding one would break the command. */
const GENERAL_SCRIPT = /^\/(?:usr\/)?s?bin\/|\/shims\/|\/(?:npm|npx|pnpm|yarn|kubectl|kubecred)$/;

function kindOfProgram(file: string): LoginPath['kind'] {
  return !GENERAL_SCRIPT.test(file) && interpretersOf(file).length > 0 ? 'script' : 'trusted';
}

/** The arguments, with each that is a shell's command also as its words. */
export function wordsOf(args: readonly string[], host: Host): string[] {
  const split = (line: string): string[] =>
    splitCommand(line.replace(/\$HOME\b|\$\{HOME\}/g, '~').replace(/[$`;|&<>()]/g, ' '), host).flatMap((word) =>
      word.split(/\s+/),
    );
  return args.flatMap((arg) => (/\s/.test(arg) ? [arg, ...split(arg)] : arg));
}

function valuesOf({ args = [], env = [] }: Program, host: Host): Value[] {
  const ofArguments = wordsOf(args, host).map((word, index, words): Value => {
    const [, flag = words[index - 1] ?? '', value = word] = /^(-[^=]*)=(.*)$/s.exec(word) ?? [];
    return { value, names: /^--[\w-]*(?:cache|config|token)[\w-]*-dir$/.test(flag) ? 'folder' : undefined };
  });
  const ofVariables = env.map(({ name, value }): Value => {
    if (/(?:CACHE|CONFIG|TOKEN|LOGIN)\w*_DIR(?:ECTORY)?$|^CLOUDSDK_CONFIG$/.test(name))
      return { value, names: 'folder' };
    return { value, names: /_(?:FILE|DIR|CONFIG|CREDENTIALS|PATH|HOME)$/.test(name) ? 'file' : undefined };
  });
  return [...ofArguments, ...ofVariables].filter(({ value }) => value && !value.includes('\0'));
}

function pathsOfValue({ value, names }: Value, what: string, host: Host): LoginPath[] {
  const path = expandPath(value, host);
  if (kindOfFile(path) === 'file') {
    // Hiding an interpreter or the system's CA bundle would break the command.
    const isPublic = /\.crt$|^\/etc\/(?:ssl\/cert|pki\/ca-trust)/.test(path);
    const kind = findCommand(path, host)?.state === 'runnable' ? kindOfProgram(path) : isPublic ? 'trusted' : 'secret';
    return loginPaths(kind, `a file of ${what}`, '/', path);
  }
  if (names === 'folder') return loginPaths('cache', `a folder of ${what}`, '/', path);
  // A word such as "eks" may be the name of a folder by chance. A path counts before it exists: the plugin may store a
  // login there, or read what the command puts there.
  return names || /^(?:\/|~\/|~$)/.test(value) ? loginPaths('parent', `a path of ${what}`, '/', path) : [];
}

/** A command with a slash in it is relative to `folder`. A known plugin's file holds no login. */
export function pathsOfProgram(
  program: Program,
  { what, folder, isKnown }: { readonly what: string; readonly folder: string; readonly isKnown?: boolean },
  host: Host,
): LoginPath[] {
  const { command = '' } = program;
  const file = command && findCommand(command, { ...host, cwd: folder })?.file;
  const isGeneral = isKnown || !file || /^(?:node|python|ruby|perl)[\d.]*$/.test(basename(realPath(file)));
  return [
    ...loginPaths(isGeneral ? 'trusted' : kindOfProgram(file), what, folder, command.includes('/') ? command : file),
    ...valuesOf(program, host).flatMap((value) => pathsOfValue(value, what, host)),
  ];
}

export function pathsOfSetting({ file, key, value, kind }: CloudSetting, host: Host): LoginPath[] {
  const what = `the ${key} in ${file}`;
  if (kind !== 'command') return loginPaths(kind, what, '/', expandPath(value, host));
  const [command, ...args] = splitCommand(value, host);
  // Go's SDK runs it through a shell, which expands ~.
  const expanded = command?.includes('/') ? expandPath(command, host) : command;
  return pathsOfProgram({ command: expanded, args }, { what, folder: host.cwd }, host);
}

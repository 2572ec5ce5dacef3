// The command lines of exec plugins. They are read in the library too, where there is no commander, and they follow
// Go's pflag: `--switch=false` is valid, and a list is separated by commas.
import { split } from 'shlex';
import { usageError } from '../core/error.js';
import { ifPossible } from '../core/files.js';
import { type Host, pathsOf } from '../core/host.js';
import { quote } from '../core/text.js';
import { userHome } from './state-folder.js';

/** For each flag, what its value is called (empty for a switch), and its help (absent for a hidden flag). */
export type FlagTable = Readonly<Record<string, readonly [value: string, help?: string]>>;

export interface Flags<Name extends string> {
  /** The arguments that are not flags. */
  readonly words: readonly string[];
  /** The last value, unless it is empty. */
  text(name: Name): string | undefined;
  all(name: Name): string[];
  /** Every value, split at commas. */
  list(name: Name): string[];
  isOn(name: Name): boolean;
}

/** `aliases` maps other spellings, with their dashes, to names. An error never quotes a value: it could be a secret. */
export function parseFlags<Table extends FlagTable>(
  args: readonly string[],
  table: Table,
  aliases: Readonly<Record<string, keyof Table & string>> = {},
): Flags<keyof Table & string> {
  const values = new Map<string, string[]>();
  const words: string[] = [];
  const all = (name: string): string[] => values.get(name) ?? [];
  const fix = 'See the flags that kubecred knows:\n  kubecred get-token --help';
  const rest = [...args];
  for (let arg = rest.shift(); arg !== undefined; arg = rest.shift()) {
    const [, flag, attached] = /^(--[^=]*|-[^-])(?:=?(.*))?$/s.exec(arg) ?? [];
    if (!flag) {
      words.push(arg);
      continue;
    }
    const name = aliases[flag] ?? flag.slice(2);
    if (!Object.hasOwn(table, name)) throw usageError(`the flag ${quote(flag)} is unknown`, fix);
    const isSwitch = table[name]?.[0] === '';
    const value = arg === flag ? (isSwitch ? 'true' : rest.shift()) : (attached ?? '');
    if (value === undefined) throw usageError(`the flag ${flag} needs a value`, fix);
    if (isSwitch && !/^(?:true|false|[tf10])$/i.test(value)) throw usageError(`${flag} must be true or false`, fix);
    values.set(name, [...all(name), value]);
  }
  return {
    words,
    all,
    text: (name) => all(name).at(-1) || undefined,
    list: (name) => all(name).flatMap((value) => value.split(',').filter(Boolean)),
    isOn: (name) => /^[t1]/i.test(all(name).at(-1) ?? ''),
  };
}

/** `--name=value` for each flag that has a value. */
export function formatFlags(values: Readonly<Record<string, string | undefined>>): string[] {
  return Object.entries(values).flatMap(([name, value]) => (value ? [`--${name}=${value}`] : []));
}

export function hasFlag(args: readonly string[], ...names: readonly string[]): boolean {
  return args.some((arg) => names.some((name) => arg === `--${name}` || arg.startsWith(`--${name}=`)));
}

/** Fails unless the arguments that are not flags are these. */
export function expectWords({ words }: Pick<Flags<string>, 'words'>, expected: string): void {
  if (words.join(' ') === expected) return;
  const summary = `there are other arguments than ${expected && `"${expected}" and `}flags`;
  throw usageError(summary, 'Remove them, and write each flag as --name=value.');
}

/** No shell reads a stanza, so plugins expand `~` themselves. */
export function expandPath(path: string, host: Host): string {
  const paths = pathsOf(host);
  return /^~(?:[\\/]|$)/.test(path) ? paths.join(userHome(host), path.slice(1)) : paths.resolve(host.cwd, path);
}

/** The words of a command that is written as one string, or none if a quote is not closed. Nothing is expanded. */
export function splitCommand(line: string, { platform }: Pick<Host, 'platform'>): string[] {
  // On Windows, only double quotes have a meaning.
  const escape = (part: string): string => (part.length === 1 ? `\\${part}` : part.replaceAll('\\', '\\\\'));
  return ifPossible(() => split(platform === 'win32' ? line.replace(/"[^"]*"|['\\]/g, escape) : line)) ?? [];
}

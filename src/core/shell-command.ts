// Commands that a message suggests, written so that they can be pasted into the user's shell.
import { printable, UNPRINTABLE } from './text.js';

/** One word of a suggested POSIX shell command, whatever it holds. */
export function shellQuote(word: string): string {
  if (/^[\w@%+:,./-][\w@%+=:,./-]*$/.test(word)) return word;
  if (word.search(UNPRINTABLE) < 0) return `'${word.replaceAll("'", `'\\''`)}'`;
  const asBytes = (character: string): string =>
    [...Buffer.from(character)].map((byte) => `\\${byte.toString(8).padStart(3, '0')}`).join('');
  return `$'${word.replace(/['\\]/g, '\\$&').replace(UNPRINTABLE, asBytes)}'`;
}

/** A literal string of PowerShell, which takes typographic quotes for plain ones. */
export function powershellQuote(text: string): string {
  return `'${text.replace(/['\u2018-\u201b]/g, '$&$&')}'`;
}

/** Where a suggested command will be pasted. */
export interface Machine {
  readonly platform: NodeJS.Platform;
  readonly env: Readonly<Record<string, string | undefined>>;
}

/** Git Bash and MSYS2 run a POSIX shell on Windows. */
export function usesPowerShell({ platform, env }: Machine): boolean {
  return platform === 'win32' && !env.MSYSTEM;
}

function powershellWord(word: string): string {
  // PowerShell splits a word with one dash, such as -o.x, at its dot or colon.
  if (/^(?:-[a-z]+|--[\w=:./\\-]*|[\w./\\][\w=:./\\-]*)$/i.test(word)) return word;
  if (word.search(UNPRINTABLE) < 0) return powershellQuote(word);
  const asCodes = (character: string): string =>
    character.replace(/[^]/g, (unit) => `$([char]0x${unit.charCodeAt(0).toString(16)})`);
  return `"${word.replace(/[`$"\u201c-\u201e]/g, '`$&').replace(UNPRINTABLE, asCodes)}"`;
}

/** A suggested command that can be pasted into the usual shell of `machine`. */
export function commandFor(machine: Machine, ...words: readonly string[]): string {
  return words.map(usesPowerShell(machine) ? powershellWord : shellQuote).join(' ');
}

/** A suggested command for this machine. */
export function shellCommand(...words: readonly string[]): string {
  return commandFor(process, ...words);
}

export function setVariable(machine: Machine, name: string, value: string): string {
  return usesPowerShell(machine)
    ? `$env:${name} = ${powershellQuote(printable(value, Infinity))}`
    : `export ${name}=${shellQuote(value)}`;
}

/** Adds an item to a list such as PATH. */
export function appendToVariable(machine: Machine, name: string, separator: string, value: string): string {
  return usesPowerShell(machine)
    ? `$env:${name} += ${powershellQuote(printable(separator + value, Infinity))}`
    : `export ${name}="$${name}"${shellQuote(separator + value)}`;
}

export function unsetVariables(machine: Machine, ...names: readonly string[]): string {
  return usesPowerShell(machine)
    ? `Remove-Item ${names.map((name) => `Env:${name}`).join(', ')}`
    : `unset ${names.join(' ')}`;
}

/** A variable's value as one word of a command, for a value that must not be printed. */
export function variableWord(machine: Machine, name: string): string {
  return usesPowerShell(machine) ? `"$env:${name}"` : `"$${name}"`;
}

import { readFileSync } from 'node:fs';
import { win32 } from 'node:path';
import { ifPossible } from '../../core/files.js';
import { powershellQuote } from '../../core/shell-command.js';

export const SHELLS = ['sh', 'bash', 'zsh', 'fish', 'powershell', 'pwsh'] as const;
export type Shell = (typeof SHELLS)[number];

function parentName(): string {
  return ifPossible(() => readFileSync(`/proc/${process.ppid}/comm`, 'utf8').trim()) ?? '';
}

/** The shell that will read the output. SHELL names only the login shell, so the calling process is asked first. */
export function detectShell(
  { env, platform }: Pick<NodeJS.Process, 'env' | 'platform'> = process,
  parent = parentName(),
): Shell {
  // Git Bash sets MSYSTEM, and gives SHELL as C:\Program Files\Git\usr\bin\bash.exe, if it exports it at all.
  const login = win32.basename(env.SHELL ?? '').replace(/\.exe$/i, '');
  const names = [parent.replace(/^(?:da|a|k)sh$/, 'sh'), login, env.MSYSTEM && 'bash'];
  const known = names.flatMap((name) => SHELLS.find((shell) => shell === name) ?? []);
  return known[0] ?? (platform === 'win32' ? 'powershell' : 'sh');
}

/** A statement that sets a variable to exactly `value`, whatever that holds. */
export function formatAssignment(shell: Shell, name: string, value: string): string {
  if (shell === 'fish') return `set -gx ${name} '${value.replace(/[\\']/g, '\\$&')}';`;
  if (shell === 'powershell' || shell === 'pwsh') return `$env:${name} = ${powershellQuote(value)}`;
  return `export ${name}='${value.replaceAll("'", `'\\''`)}'`;
}

export function formatUnset(shell: Shell, name: string): string {
  if (shell === 'fish') return `set -e ${name};`;
  return shell === 'powershell' || shell === 'pwsh' ? `$env:${name} = $null` : `unset ${name}`;
}

/** What to type in order to apply the output of `agent env` to this shell. */
export function envCommand(shell: Shell, ...flags: readonly string[]): string {
  const command = ['kubecred agent env', ...flags].join(' ');
  if (shell === 'fish') return `${command} | source`;
  if (shell === 'powershell' || shell === 'pwsh') return `${command} | Invoke-Expression`;
  return `eval "$(${command})"`;
}

import { readFileSync } from 'node:fs';
import { basename } from 'node:path';
import { powershellQuote } from '../../core/text.js';

export const SHELLS = ['sh', 'bash', 'zsh', 'fish', 'powershell', 'pwsh'] as const;
export type Shell = (typeof SHELLS)[number];

function parentName(): string {
  try {
    return readFileSync(`/proc/${process.ppid}/comm`, 'utf8').trim();
  } catch {
    return '';
  }
}

/** The shell that will read the output. SHELL names only the login shell, so the calling process is asked first. */
export function detectShell(): Shell {
  const names = [parentName().replace(/^(?:da|a|k)sh$/, 'sh'), basename(process.env.SHELL ?? '')];
  const known = names.flatMap((name) => SHELLS.find((shell) => shell === name) ?? []);
  return known[0] ?? (process.platform === 'win32' ? 'powershell' : 'sh');
}

/** A statement that sets a variable to exactly `value`, whatever that holds. */
export function formatExport(shell: Shell, name: string, value: string): string {
  if (shell === 'fish') return `set -gx ${name} '${value.replace(/[\\']/g, '\\$&')}';`;
  if (shell === 'powershell' || shell === 'pwsh') return `$env:${name} = ${powershellQuote(value)}`;
  return `export ${name}='${value.replaceAll("'", `'\\''`)}'`;
}

/** What to type in order to point this shell at the agent. */
export function envCommand(shell: Shell): string {
  if (shell === 'fish') return 'kubecred agent env | source';
  if (shell === 'powershell' || shell === 'pwsh') return 'kubecred agent env | Invoke-Expression';
  return 'eval "$(kubecred agent env)"';
}

import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline/promises';
import { systemCode } from '../../core/error.js';
import { envOf, type Host, type LoginPrompt } from '../../core/host.js';
import { printable, quote } from '../../core/text.js';
import { findCommand } from '../exec/find-command.js';
import { splitCommand } from '../plugin-flags.js';
import type { OidcSettings } from './settings.js';

/** One login that waits for a person. */
export interface Dialogue {
  readonly signal: AbortSignal;
  /** Shows where to log in, and opens the browser there if there is one. */
  readonly show: (prompt: LoginPrompt) => Promise<void>;
  hasShown(): boolean;
}

export function tell(host: Host, text: string): void {
  host.onHelperStderr(Buffer.from(`${printable(text, 8000)}\n`));
}

export function showPrompt(host: Host, prompt: LoginPrompt): void {
  if (host.showCode) host.showCode(prompt);
  else tell(host, `To log in, open ${prompt.url}${prompt.code ? ` and enter the code ${prompt.code}` : ''}`);
}

function browserCommand({ flags }: OidcSettings, host: Host): string[] | undefined {
  const named = flags.text('browser-command') ?? envOf(host, 'BROWSER');
  if (named) return findCommand(named, host) ? [named] : splitCommand(named, host);
  if (envOf(host, 'WSL_DISTRO_NAME') || (host.platform === 'win32' && !envOf(host, 'SSH_CONNECTION'))) {
    return ['rundll32.exe', 'url.dll,FileProtocolHandler'];
  }
  if (host.platform === 'darwin' && !envOf(host, 'SSH_CONNECTION')) return ['open'];
  return (envOf(host, 'DISPLAY') ?? envOf(host, 'WAYLAND_DISPLAY')) ? ['xdg-open'] : undefined;
}

export function hasBrowser(settings: OidcSettings, host: Host): boolean {
  return Boolean(host.openUrl ?? browserCommand(settings, host));
}

/** A browser that does not start is no failure, since the address has been shown. */
export function openBrowser(settings: OidcSettings, host: Host, url: string): void {
  if (settings.flags.isOn('skip-open-browser')) return;
  const failed = (why: string): void =>
    tell(host, `The browser could not be opened (${why}). Open the address yourself.`);
  const { openUrl } = host;
  if (openUrl) return void (async () => openUrl(url))().catch(() => failed('openUrl failed'));
  const [command, ...args] = browserCommand(settings, host) ?? [];
  if (!command) return;
  const words = args.includes('%s') ? args.map((arg) => (arg === '%s' ? url : arg)) : [...args, url];
  // It must not inherit the pipes: kubectl reads them until every holder has closed them.
  spawn(command, words, { env: host.env, stdio: 'ignore', detached: true, windowsHide: true })
    .on('error', (error) => failed(`${quote(command)}: ${systemCode(error)}`))
    .unref();
}

/** Reads one line from the terminal. Without an output stream, readline does not echo what is typed. */
export async function askLine(host: Host, question: string, signal: AbortSignal, hidden = false): Promise<string> {
  const lines = createInterface({ input: process.stdin, terminal: hidden && process.stdin.isTTY });
  const closed = new Promise<string>((resolve) => lines.on('close', () => resolve('')));
  lines.on('SIGINT', () => process.kill(process.pid, 'SIGINT'));
  host.onHelperStderr(Buffer.from(question));
  try {
    return await Promise.race([lines.question('', { signal }), closed]);
  } finally {
    lines.close();
    if (hidden) tell(host, '');
  }
}

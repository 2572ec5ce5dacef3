import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline/promises';
import { systemCode } from '../../core/error.js';
import { envOf, type Host, type LoginPrompt } from '../../core/host.js';
import { printable } from '../../core/text.js';
import { findCommand } from '../exec/find-command.js';
import { planCommand } from '../exec/launch.js';
import { splitCommand } from '../plugin-flags.js';
import type { AccountChoice } from './parameters.js';
import type { OidcSettings } from './settings.js';

/** One login that waits for a person. */
export interface Dialogue {
  readonly signal: AbortSignal;
  /** Shows where to log in, and opens the browser there if there is one. */
  readonly show: (prompt: LoginPrompt) => Promise<void>;
  readonly account: AccountChoice;
}

export function tell(host: Host, text: string): void {
  host.onHelperStderr(Buffer.from(`${printable(text, 8000)}\n`));
}

export function showPrompt(host: Host, prompt: LoginPrompt): void {
  if (host.showCode) host.showCode(prompt);
  else tell(host, `To log in, open ${prompt.url}${prompt.code ? ` and enter the code ${prompt.code}` : ''}`);
}

function namedBrowser({ browser }: OidcSettings, host: Host): string[] {
  const named = browser.command ?? envOf(host, 'BROWSER') ?? '';
  return named && findCommand(named, host) ? [named] : splitCommand(named, host);
}

function hasDisplay(host: Host): boolean {
  if (host.platform === 'win32' || host.platform === 'darwin') return !envOf(host, 'SSH_CONNECTION');
  return ['DISPLAY', 'WAYLAND_DISPLAY', 'WSL_DISTRO_NAME'].some((name) => envOf(host, name));
}

export function hasBrowser(settings: OidcSettings, host: Host): boolean {
  return Boolean(host.openUrl) || namedBrowser(settings, host).length > 0 || hasDisplay(host);
}

async function startBrowser(settings: OidcSettings, host: Host, url: string): Promise<unknown> {
  if (host.openUrl) return host.openUrl(url);
  const [command, ...args] = namedBrowser(settings, host);
  if (!command) return (await import('open')).default(url);
  const words = args.includes('%s') ? args.map((arg) => (arg === '%s' ? url : arg)) : [...args, url];
  const { file, args: planned, ...launch } = await planCommand(command, words, host);
  // It must not inherit the pipes: kubectl reads them until every holder has closed them.
  const child = spawn(file, planned, { ...launch, env: host.env, stdio: 'ignore', detached: true, windowsHide: true });
  child.unref();
  return once(child, 'spawn');
}

/** A browser that does not start is no failure, since the address has been shown. */
export function openBrowser(settings: OidcSettings, host: Host, url: string): void {
  if (!settings.browser.opens || !hasBrowser(settings, host)) return;
  startBrowser(settings, host, url).catch((error: unknown) =>
    tell(host, `The browser could not be opened (${systemCode(error) ?? 'it failed'}). Open the address yourself.`),
  );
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

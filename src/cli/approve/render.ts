import { formatDuration } from '../../core/duration.js';
import { printable } from '../../core/text.js';
import type { Answer, HeldRequest, Preview } from '../../gateway/approval/protocol.js';
import { type Colors, formatTable } from '../output.js';
import { GRANT_MS } from './answers.js';

const MAX_LINES = 2000;

function formatPreview({ heading, lines, isDiff }: Preview, { red, green, cyan, yellow }: Colors): string[] {
  const colors: Readonly<Record<string, (text: string) => string>> = isDiff ? { '-': red, '+': green, '@': cyan } : {};
  // The margin keeps the program's text from passing for a question of this command.
  const shown = lines
    .slice(0, MAX_LINES)
    .map((line) => `  ${(colors[line.charAt(0)] ?? String)(printable(line, Infinity))}`);
  const cut = lines.length > MAX_LINES ? [yellow(`${lines.length - MAX_LINES} more lines are not shown.`)] : [];
  return [...(heading ? [printable(heading, 4000)] : []), ...shown, ...cut];
}

export function formatHeld(held: HeldRequest, colors: Colors): string {
  const { context, server, caller, client, action, request, preview, isRepeat } = held;
  const rows = [
    ['Context:', `${colors.bold(printable(context))} (${printable(server)})`],
    ['Caller:', printable(caller) + (client && `, which calls itself ${printable(client, 80)}`)],
    ['Wants to:', colors.bold(printable(action, 2000))],
    ['Request:', printable(request, 2000)],
  ];
  const again = isRepeat ? [colors.yellow('The object changed while you were reading, so nothing was sent.')] : [];
  return ['', ...again, formatTable(rows), ...formatPreview(preview, colors)].join('\n');
}

/** It repeats the action, which a long diff has moved off the screen. */
export function formatQuestion({ context, action }: HeldRequest, { bold }: Colors): string {
  const time = formatDuration(GRANT_MS);
  const choices = `y: yes, n: no, k: this kind of request for ${time}, a: all writes and other requests for ${time}`;
  return `${choices}\n${bold(`Allow it to ${printable(action, 2000)}, on ${printable(context)}?`)} [y/n/k/a] `;
}

export function formatAnswer({ scope, duration }: Answer, { context, kind }: HeldRequest): string {
  if (scope === 'yes' || scope === 'no') return scope === 'yes' ? 'Allowed.' : 'Refused.';
  const what = scope === 'kind' ? printable(kind, 2000) : 'do all that it would be asked about';
  return `For ${formatDuration(duration)}, this caller is allowed to ${what}, on ${printable(context)}.`;
}

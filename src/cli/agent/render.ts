import { formatMoment } from '../../core/duration.js';
import { printable } from '../../core/text.js';
import type { ContextStatus, Description } from '../../gateway/agent/protocol.js';
import { colorsFor, formatTable } from '../output.js';

export function formatExpiry({ expiresAt }: ContextStatus): string {
  return expiresAt ? formatMoment(new Date(expiresAt), Date.now()) : '-';
}

export function formatStatus(agent: Description, contexts: readonly ContextStatus[]): string {
  const { green, red, yellow, dim } = colorsFor(process.stdout);
  const colors = { ready: green, failed: red, 'logging-in': yellow, expired: dim, unused: dim };
  const rows = contexts.map((context) => [
    printable(context.name),
    colors[context.state](context.state),
    printable(context.identity ?? '-'),
    formatExpiry(context),
  ]);
  return [
    `The agent is running (process ${agent.pid}), since ${formatMoment(new Date(agent.startedAt), Date.now())}.`,
    ...agent.sources.map((file) => `Follows ${printable(file)}`),
    ...agent.exports.map((file) => `Writes  ${printable(file)}`),
    '',
    formatTable([['CONTEXT', 'STATE', 'IDENTITY', 'EXPIRES'], ...rows]),
  ].join('\n');
}

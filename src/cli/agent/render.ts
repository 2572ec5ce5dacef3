import { formatMoment } from '../../core/duration.js';
import { printable } from '../../core/text.js';
import type { ContextStatus, Description, LoginStatus } from '../../gateway/agent/protocol.js';
import { colorsFor, formatTable } from '../output.js';

function formatExpiry({ expiresAt }: LoginStatus): string {
  return expiresAt ? formatMoment(new Date(expiresAt), Date.now()) : '-';
}

/** Each context's login for this shell, and then those of callers with other variables. */
export function listLogins(contexts: readonly ContextStatus[]): (LoginStatus & { readonly name: string })[] {
  return contexts.flatMap((context) => [
    context,
    ...(context.others ?? []).map((other) => ({ ...other, name: `${context.name} (${other.variables.join(', ')})` })),
  ]);
}

export function formatStatus(agent: Description, contexts: readonly ContextStatus[]): string {
  const { green, red, yellow, dim } = colorsFor(process.stdout);
  const colors = { ready: green, failed: red, 'logging-in': yellow, expired: dim, unused: dim };
  const logins = listLogins(contexts);
  const limitsOf = (file: string): string[] =>
    agent.limits.filter((limits) => limits.file === file).map(({ flags }) => `with ${flags}`);
  const rows = logins.map((context) => [
    printable(context.name),
    colors[context.state](context.state),
    printable(context.identity ?? '-'),
    formatExpiry(context),
  ]);
  return [
    `The agent is running (process ${agent.pid}), since ${formatMoment(new Date(agent.startedAt), Date.now())}.`,
    ...agent.sources.map((file) => `Follows ${printable(file)}`),
    ...agent.exports.map((file) => `Writes  ${printable([file, ...limitsOf(file)].join(' '))}`),
    ...agent.guards.map(({ context, server, unlockedUntil: until }) => {
      const unlocked = until ? `, unlocked until ${formatMoment(new Date(until), Date.now())}` : '';
      return `Guards  ${printable(context)} (${printable(server)})${unlocked}`;
    }),
    '',
    formatTable([['CONTEXT', 'STATE', 'IDENTITY', 'EXPIRES'], ...rows]),
    ...logins.flatMap(({ name, prompt }) =>
      prompt
        ? ['', `The login of ${printable(name)} has printed:`, ...prompt.map((line) => `  | ${printable(line, 2000)}`)]
        : [],
    ),
  ].join('\n');
}

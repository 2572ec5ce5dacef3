import type { Command } from 'commander';
import { formatMoment } from '../../core/duration.js';
import { createHost } from '../../core/host.js';
import { printable } from '../../core/text.js';
import { addExamples, connectOptions, formatOption } from '../flags.js';
import { interruptible } from '../interrupt.js';
import { findLogin } from '../login/find-login.js';
import type { WhoamiReport } from '../login/whoami-report.js';
import { formatTable, print, printJson, printWarning } from '../output.js';

async function whoami(command: Command, output: string | undefined, signal: AbortSignal): Promise<void> {
  const options = connectOptions(command);
  const host = createHost(options.host);
  const { context, login, identity, expiresAt, expiry } = await findLogin(options, host, signal);
  const { server, method, source, limits } = login;
  if (expiry) printWarning(expiry);
  if (output === 'json') {
    const report: WhoamiReport = {
      version: 1,
      context,
      server,
      ...identity,
      method,
      expiresAt: expiresAt?.toISOString(),
    };
    return printJson(report);
  }
  const rows = {
    User: identity?.username ?? 'accepted, but a server before Kubernetes 1.28 does not give the name',
    Groups: identity?.groups.join(', '),
    Context: context,
    Server: server,
    Method: source ? `${method}, from ${source}` : method,
    Expires: expiresAt ? formatMoment(expiresAt, host.clock.now()) : 'at no stated time',
    Limits: limits.join(', and '),
  };
  print(
    formatTable(Object.entries(rows).flatMap(([name, value]) => (value ? [[`${name}:`, printable(value, 4000)]] : []))),
  );
}

export function define(command: Command): void {
  command
    .description('Ask the API server who you are, and show how you are logged in and until when.')
    .addOption(formatOption())
    .action(({ output }: { output?: string }) => interruptible((signal) => whoami(command, output, signal)));
  addExamples(command, 'kubecred whoami', 'kubecred whoami --context prod -o json');
}

import type { Command } from 'commander';
import { formatMoment } from '../../core/duration.js';
import { createHost } from '../../core/host.js';
import { printable } from '../../core/text.js';
import { resolveMethod } from '../../credentials/methods.js';
import { loadOriginalTarget } from '../../gateway/sources.js';
import { loadKubeconfig } from '../../kubeconfig/load.js';
import { resolveTarget } from '../../kubeconfig/resolve.js';
import { addExamples, connectOptions, formatOption } from '../flags.js';
import { interruptible } from '../interrupt.js';
import { prove } from '../login/identity.js';
import type { WhoamiReport } from '../login/whoami-report.js';
import { formatTable, print, printJson } from '../output.js';

async function whoami(command: Command, output: string | undefined, signal: AbortSignal): Promise<void> {
  const options = connectOptions(command);
  const shell = createHost(options.host);
  // Behind a gateway whose source is out of reach, as in a sandbox, the gateway itself is asked.
  const { target, host } = await loadOriginalTarget(options, shell).catch(async () => ({
    target: resolveTarget(await loadKubeconfig(options, shell), options, shell),
    host: shell,
  }));
  const method = resolveMethod(target, host, options);
  const { identity, expiresAt } = await prove(target, host, options, signal);
  const { context, endpoint } = target;
  if (output === 'json') {
    const report: WhoamiReport = {
      version: 1,
      context,
      server: endpoint.server,
      ...identity,
      method: method.name,
      expiresAt: expiresAt?.toISOString(),
    };
    return printJson(report);
  }
  const source = method.describe();
  const rows = {
    User: identity?.username ?? 'accepted, but a server before Kubernetes 1.28 does not give the name',
    Groups: identity?.groups.join(', '),
    Context: context,
    Server: endpoint.server,
    Method: source ? `${method.name}, from ${source}` : method.name,
    Expires: expiresAt ? formatMoment(expiresAt, host.clock.now()) : 'at no stated time',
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

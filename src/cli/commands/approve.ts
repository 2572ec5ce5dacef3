import type { Command } from 'commander';
import { usageError } from '../../core/error.js';
import { createHost } from '../../core/host.js';
import { checkIsOwnShell, unlock } from '../approve/cluster.js';
import { serveApprovals } from '../approve/serve.js';
import { addExamples, connectOptions, duration } from '../flags.js';
import { interruptible } from '../interrupt.js';

async function approve(command: Command, time: number | undefined): Promise<void> {
  const options = connectOptions(command);
  const host = createHost(options.host);
  if ((time === undefined) !== !options.context) {
    const fix =
      'To answer each request, give neither. To allow writes for a time:\n  kubecred approve --context prod --for 10m';
    throw usageError('--context and --for go together', fix);
  }
  checkIsOwnShell(host, 'approve requests');
  await (time === undefined ? interruptible((signal) => serveApprovals(host, signal)) : unlock(options, time));
}

export function define(command: Command): void {
  command
    .description(
      'Show each request that --ask or a guard holds, with what it would change, and read one answer a line: ' +
        'y (yes), n (no), k (this kind of request for 15 minutes) or a (all writes for 15 minutes). "a 5m" gives another time. ' +
        'Start it first, in another terminal: while it is not running, such a request fails.',
    )
    .option(
      '--for <duration>',
      'allow writes on the cluster of --context for this time, and exit; 0 ends that',
      duration('--for'),
    )
    .action((flags: { for?: number }) => approve(command, flags.for));
  addExamples(command, 'kubecred approve', 'kubecred approve --context prod --for 10m');
}

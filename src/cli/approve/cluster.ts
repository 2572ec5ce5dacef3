// `agent guard` and `approve --for`: the commands that change which writes wait.
import { createSession } from '../../client/session.js';
import { formatMoment } from '../../core/duration.js';
import { KubecredError } from '../../core/error.js';
import { createHost, type Host } from '../../core/host.js';
import { listNames, quote } from '../../core/text.js';
import { findAgent } from '../../gateway/agent/control-client.js';
import { locateAgent } from '../../gateway/agent/state.js';
import {
  normalizeServer,
  describeCluster,
  findGuards,
  loadGuards,
  unlockCommand,
  updateGuards,
} from '../../gateway/approval/guards.js';
import { findEnclosingRun } from '../../gateway/run/inside.js';
import { findLimitedFile } from '../../gateway/shell.js';
import { resolveOriginal } from '../../gateway/sources.js';
import { loadKubeconfig } from '../../kubeconfig/load.js';
import type { CliOptions } from '../flags.js';
import { note } from '../output.js';

// A guard is set without waiting for a person to log in.
const LOGIN_TIMEOUT_MS = 10_000;

/** A program that is held must not be able to release itself. */
export function checkIsOwnShell(host: Host, what: string): void {
  const isLimited = findLimitedFile(host) !== undefined;
  if (!isLimited && !findEnclosingRun(host)) return;
  throw new KubecredError(
    'approval-from-inside',
    `you cannot ${what} from ${isLimited ? 'a limited shell' : 'inside kubecred run'}`,
    {
      fix: 'A person has to do that in another terminal.',
    },
  );
}

export async function guard(options: CliOptions & { readonly context: string }, off: boolean): Promise<void> {
  const shell = createHost({ ...options.host, interactive: false });
  const { context } = options;
  if (off) {
    checkIsOwnShell(shell, 'remove a guard');
    const names = loadGuards(shell).guards.map((each) => each.context);
    if (!names.includes(context)) {
      throw new KubecredError('context-not-found', `no guard has the name ${quote(context)}`, {
        evidence: [`Guarded: ${listNames(names)}`],
        fix: 'Name the context that the guard was set for.',
      });
    }
    await updateGuards(shell, (all) => ({ ...all, guards: all.guards.filter((each) => each.context !== context) }));
    return note(`${quote(context)} is no longer guarded.`);
  }
  if (findEnclosingRun(shell)) checkIsOwnShell(shell, 'set a guard');
  // This fails for an agent of an earlier version, which would go on forwarding writes.
  await findAgent(locateAgent(shell));
  const { target, host } = await resolveOriginal(await loadKubeconfig(options, shell), options, shell, {
    allowsLimited: true,
  });
  const session = createSession(target, host, { execTimeout: LOGIN_TIMEOUT_MS });
  const cluster = await describeCluster(session).finally(() => session.close());
  await updateGuards(shell, ({ version, guards, unlocks }) => ({
    version,
    guards: [...guards.filter((each) => each.context !== cluster.context || each.server !== cluster.server), cluster],
    unlocks: unlocks.filter((each) => each.context !== cluster.context && !each.guards.includes(cluster.context)),
  }));
  note(
    `Each write or exec on ${quote(cluster.context)}, through the agent or kubecred run, now needs a yes from this command, and is refused while it is not running:\n  kubecred approve\nTo allow them for a time:\n  ${unlockCommand(cluster.context)}`,
  );
}

export async function unlock(options: CliOptions, duration: number): Promise<void> {
  const shell = createHost({ ...options.host, interactive: false });
  const { target, host } = await resolveOriginal(await loadKubeconfig(options, shell), options, shell);
  const { context, endpoint } = target;
  const own = loadGuards(shell).guards;
  const session = createSession(target, host, { execTimeout: LOGIN_TIMEOUT_MS });
  const named = own.filter((each) => each.context === context);
  const found = named.length > 0 ? named : await findGuards(own, target, session, { needsProof: true });
  await session.close();
  const from = shell.clock.now();
  const added = {
    context,
    server: normalizeServer(endpoint.server),
    guards: found.map((each) => each.context),
    from,
    until: from + duration,
  };
  await updateGuards(shell, (all) => ({
    ...all,
    unlocks: [...all.unlocks.filter((each) => each.context !== context), added],
  }));
  note(
    duration > 0
      ? `Writes on ${quote(context)} need no approval until ${formatMoment(new Date(added.until), from)}.`
      : `Writes on ${quote(context)} need approval again.`,
  );
}

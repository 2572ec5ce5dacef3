// The controller: `runController` campaigns for the Lease and leads, and `runOnce` makes one pass.
import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import type { Session } from '../../client/session.js';
import { VERSION } from '../../core/version.js';
import { saveConditions } from '../conditions.js';
import { type LinkReport, reportOf } from '../report.js';
import type { Access } from '../secrets.js';
import { listSources } from '../store.js';
import { announce } from './announce.js';
import { type ElectionTimes, runElection } from './election.js';
import { createFleet, type Fleet } from './fleet.js';
import { lead } from './lead.js';
import { errorFields, type Log } from './log.js';
import { createMetrics, type Metrics } from './metrics.js';
import { createProbeServer, type ListenAddress } from './server.js';
import { formatStatus, loadStatus, saveStatus } from './status.js';

export interface ControllerOptions {
  /** Where the links are. */
  readonly namespace: string;
  readonly log: Log;
  /** Milliseconds. Five minutes by default. */
  readonly checkInterval?: number;
  readonly allowedHosts?: readonly string[];
  readonly listen?: ListenAddress;
  readonly electionTimes?: ElectionTimes;
}

const CHECK_INTERVAL_MS = 5 * 60_000;
// Attempts on the Lease are bounded and never stop, so this long without one means that the loop is stuck.
const STUCK_MS = 120_000;

async function startFleet(access: Access, options: ControllerOptions, metrics?: Metrics): Promise<Fleet> {
  const { namespace, log, allowedHosts, checkInterval = CHECK_INTERVAL_MS } = options;
  const fleet = createFleet(access, {
    namespace,
    checkInterval,
    allowedHosts,
    async onReconciled(state, previous) {
      const link = state.source.name;
      metrics?.count(state);
      await announce(access, log, state, previous);
      await saveConditions(access, state, fleet.sourceOf(link)?.resource).catch((error: unknown) => {
        if (!access.signal?.aborted) log('warn', "cannot save the Link's status", { link, ...errorFields(error) });
      });
    },
    onRemoved: (link) => log('info', 'link removed', { link }),
  });
  // The last report shows a record that was deleted while no controller ran. Saving it names any trouble with it.
  const last = await loadStatus(access, namespace).catch(() => undefined);
  for (const { name, targets } of last?.reports ?? []) fleet.remember(name, targets);
  return fleet;
}

/** One pass over every link. It takes no Lease: each write is guarded, so it may overlap with any other. */
export async function runOnce(access: Access, options: ControllerOptions): Promise<LinkReport[]> {
  const { namespace, log } = options;
  const [fleet, sources] = await Promise.all([startFleet(access, options), listSources(access, namespace)]);
  for (const { name, record, resource } of sources) fleet.update(name, { record, resource });
  await Promise.all(fleet.names().map((name) => fleet.reconcile(name)));
  await Promise.all(fleet.batchable().map((name) => fleet.reconcile(name)));
  access.signal?.throwIfAborted();
  const reports = fleet.states().map(reportOf);
  await saveStatus(access, namespace, formatStatus(reports)).catch((error: unknown) =>
    log('warn', 'cannot save the status', errorFields(error)),
  );
  const stopped = reports.filter(({ health }) => health !== 'healthy').length;
  log(stopped > 0 ? 'error' : 'info', 'pass finished', { namespace, links: reports.length, stopped });
  return reports;
}

/** Runs as one replica until the signal fires. Trouble with either cluster is logged, and does not stop it. */
export async function runController(session: Session, options: ControllerOptions, signal: AbortSignal): Promise<void> {
  const { namespace, log, listen, electionTimes: times, checkInterval = CHECK_INTERVAL_MS } = options;
  const identity = `${hostname()}_${randomBytes(4).toString('hex')}`;
  let fleet: Fleet | undefined;
  let attempt = { at: performance.now(), reached: false };
  let canList = true;

  const observed = { isLeader: () => fleet !== undefined, states: () => fleet?.states() ?? [] };
  const probes = {
    isAlive: () => performance.now() < attempt.at + STUCK_MS,
    isReady: () => attempt.reached && canList,
  };
  const metrics = listen && (await createMetrics(observed, session.host.clock));
  const server = listen && metrics && (await createProbeServer(listen, probes, metrics));
  log('info', 'started', { version: VERSION, namespace, identity, port: server?.port });
  try {
    const onAttempt = (reached: boolean): void => void (attempt = { at: performance.now(), reached });
    const leadOneTerm = async (term: AbortSignal): Promise<void> => {
      const access = { session, signal: term };
      fleet = await startFleet(access, options, metrics);
      await lead(access, fleet, { namespace, log, checkInterval, onList: (ok) => (canList = ok) });
      [fleet, canList] = [undefined, true];
    };
    await runElection(session, { namespace, identity, log, times, onAttempt, lead: leadOneTerm }, signal);
  } finally {
    server?.close();
  }
  log('info', 'stopped');
}

// The controller: `runController` campaigns for the Lease and leads, and `runOnce` makes one pass.
import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import type { Session } from '../../client/session.js';
import { VERSION } from '../../core/version.js';
import { sleep } from '../../core/wait.js';
import type { Cluster } from '../../kube/objects.js';
import { type LinkReport, reportOf } from '../report.js';
import { listSources } from '../store.js';
import { type ElectionTimes, runElection } from './election.js';
import { createFleet, type Fleet, type FleetOptions } from './fleet.js';
import { lead } from './lead.js';
import { errorFields } from './log.js';
import { checkInstallation } from './manifests.js';
import { createMetrics } from './metrics.js';
import { createProbeServer, type MetricsAddress } from './server.js';

export interface ControllerOptions extends FleetOptions {
  /** Milliseconds. Five minutes by default. */
  readonly checkInterval?: number;
  readonly listen?: MetricsAddress;
  readonly electionTimes?: ElectionTimes;
}

const CHECK_INTERVAL_MS = 5 * 60_000;
// Attempts on the Lease are bounded and never stop, so this long without one means that the loop is stuck.
const STUCK_MS = 120_000;
const RECHECK_MS = { ready: 30_000, failing: 3000 };

/** One pass over every link. It takes no Lease: each write is guarded, so it may overlap with any other. */
export async function runOnce(access: Cluster, options: ControllerOptions): Promise<LinkReport[]> {
  const { namespace, log } = options;
  const fleet = createFleet(access, options);
  const sources = await listSources(access, namespace);
  for (const { name, record, resource } of sources) fleet.update(name, { record, resource });
  await Promise.all(sources.map(({ name }) => fleet.reconcile(name, true)));
  await Promise.all(fleet.batchable().map((name) => fleet.reconcile(name, true)));
  access.signal?.throwIfAborted();
  const reports = fleet.states().map(reportOf);
  const stopped = reports.filter(({ health }) => health !== 'healthy').length;
  log(stopped > 0 ? 'error' : 'info', 'pass finished', { namespace, links: reports.length, stopped });
  return reports;
}

/** Every replica checks, so that an upgrade without its manifests never replaces a replica that works. */
async function keepChecking(
  access: Required<Cluster>,
  { namespace, log }: ControllerOptions,
  onCheck: (ok: boolean) => void,
): Promise<void> {
  let last: unknown;
  while (!access.signal.aborted) {
    const fields = await checkInstallation(access, namespace).then(() => undefined, errorFields);
    if (fields && fields.reason !== last && !access.signal.aborted) log('error', 'not ready', fields);
    last = fields?.reason;
    onCheck(!fields);
    await sleep(fields ? RECHECK_MS.failing : RECHECK_MS.ready, access.signal).catch(() => {});
  }
}

/** Runs as one replica until the signal fires. Trouble with either cluster is logged, and does not stop it. */
export async function runController(session: Session, options: ControllerOptions, signal: AbortSignal): Promise<void> {
  const { namespace, log, listen, electionTimes: times, checkInterval = CHECK_INTERVAL_MS } = options;
  const identity = `${hostname()}_${randomBytes(4).toString('hex')}`;
  let fleet: Fleet | undefined;
  let attempt = { at: performance.now(), reached: false };
  let [isInstalled, canList] = [false, true];

  const replica = {
    isAlive: () => performance.now() < attempt.at + STUCK_MS,
    isReady: () => attempt.reached && isInstalled && canList,
    // A leader that cannot list renews nothing, so the alert on having no leader must fire.
    isLeader: () => fleet !== undefined && canList,
    states: () => fleet?.states() ?? [],
  };
  const metrics = listen && (await createMetrics(replica, session.host.clock));
  const server = listen && metrics && (await createProbeServer(listen, replica, metrics));
  log('info', 'started', { version: VERSION, namespace, identity, port: server?.port });
  try {
    const onAttempt = (reached: boolean): void => void (attempt = { at: performance.now(), reached });
    const leadOneTerm = async (term: AbortSignal): Promise<void> => {
      const access = { session, signal: term };
      fleet = createFleet(access, { ...options, onReconciled: (state) => metrics?.count(state) });
      await lead(access, fleet, { namespace, log, checkInterval, onList: (ok) => (canList = ok) });
      [fleet, canList] = [undefined, true];
    };
    await Promise.all([
      keepChecking({ session, signal }, options, (ok) => (isInstalled = ok)),
      runElection(session, { namespace, identity, log, times, onAttempt, lead: leadOneTerm }, signal),
    ]);
  } finally {
    server?.close();
  }
  log('info', 'stopped');
}

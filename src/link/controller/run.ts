import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import type { Session } from '../../client/session.js';
import { VERSION } from '../../core/version.js';
import { sleep } from '../../core/wait.js';
import { type LinkReport, reportOf } from '../report.js';
import type { Access } from '../secrets.js';
import { listRecords } from '../store.js';
import { announce } from './announce.js';
import { type ElectionTimes, runElection } from './election.js';
import { createFleet, type Fleet } from './fleet.js';
import { errorFields, type Log } from './log.js';
import { createMetrics, type Metrics } from './metrics.js';
import { createProbeServer, type ListenAddress } from './server.js';
import { formatStatus, saveStatus } from './status.js';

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
const TICK_MS = 500;
const STATUS_INTERVAL_MS = 2000;
// Attempts on the Lease are bounded and never stop, so this long without one means that the loop is stuck.
const STUCK_MS = 120_000;

function startFleet(access: Access, options: ControllerOptions, metrics?: Metrics): Fleet {
  const { log, allowedHosts, checkInterval = CHECK_INTERVAL_MS } = options;
  return createFleet(access, {
    checkInterval,
    allowedHosts,
    onReconciled(state, previous) {
      metrics?.count(state);
      return announce(access, log, state, previous);
    },
  });
}

/** One pass over every link. It takes no Lease: each write is guarded, so it may overlap with any other. */
export async function runOnce(access: Access, options: ControllerOptions): Promise<LinkReport[]> {
  const { namespace, log } = options;
  const fleet = startFleet(access, options);
  fleet.sync(await listRecords(access, namespace));
  await fleet.reconcileDue();
  await fleet.reconcileBatched();
  access.signal?.throwIfAborted();
  const reports = fleet.states().map(reportOf);
  await saveStatus(access, namespace, formatStatus(reports)).catch((error: unknown) =>
    log('warn', 'cannot save the status', errorFields(error)),
  );
  const stopped = reports.filter(({ health }) => health !== 'healthy').length;
  log(stopped > 0 ? 'error' : 'info', 'pass finished', { namespace, links: reports.length, stopped });
  return reports;
}

async function lead(
  access: Required<Access>,
  fleet: Fleet,
  options: ControllerOptions,
  onList: (ok: boolean) => void,
): Promise<void> {
  const { namespace, log } = options;
  const { signal, session } = access;
  const repeat = async (failure: string, interval: () => number, work: () => unknown): Promise<void> => {
    for (let failing = false; !signal.aborted; await sleep(interval(), signal).catch(() => {})) {
      try {
        await work();
        failing = false;
      } catch (error) {
        if (!failing && !signal.aborted) log('error', failure, errorFields(error));
        failing = true;
      }
    }
  };

  const reconciles = new Set<Promise<unknown>>();
  const startReconciles = (): void => {
    const started = fleet.reconcileDue().finally(() => reconciles.delete(started));
    reconciles.add(started);
  };
  let saved = { text: '', at: 0 };
  let hasListed = false;
  const list = async (): Promise<void> => {
    const records = await listRecords(access, namespace).catch((error: unknown) => {
      onList(false);
      throw error;
    });
    onList(true);
    fleet.sync(records);
    hasListed = true;
    startReconciles();
  };
  const report = async (): Promise<void> => {
    const data = formatStatus(fleet.states().map(reportOf));
    const next = { text: JSON.stringify(data), at: session.host.clock.now() };
    if (!hasListed || (next.text === saved.text && next.at < saved.at + CHECK_INTERVAL_MS)) return;
    await saveStatus(access, namespace, data);
    saved = next;
  };

  await Promise.all([
    repeat('cannot list the links', () => fleet.pollInterval(), list),
    repeat('cannot reconcile the links', () => TICK_MS, startReconciles),
    repeat('cannot save the status', () => Math.max(STATUS_INTERVAL_MS, fleet.pollInterval() / 5), report),
  ]);
  await Promise.all(reconciles);
}

/** Runs as one replica until the signal fires. Trouble with either cluster is logged and outlived. */
export async function runController(session: Session, options: ControllerOptions, signal: AbortSignal): Promise<void> {
  const { namespace, log, listen, electionTimes: times } = options;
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
      fleet = startFleet(access, options, metrics);
      await lead(access, fleet, options, (ok) => (canList = ok));
      [fleet, canList] = [undefined, true];
    };
    await runElection(session, { namespace, identity, log, times, onAttempt, lead: leadOneTerm }, signal);
  } finally {
    server?.close();
  }
  log('info', 'stopped');
}

// One term as the leader: watches feed a queue, and the queue calls the fleet's reconcile.
import type { KubecredError } from '../../core/error.js';
import { createSteadyTime } from '../../core/host.js';
import { sleep } from '../../core/wait.js';
import { createWorkQueue, jittered, type Result } from '../../kube/queue.js';
import type { KubeObject } from '../../kube/watch.js';
import { showsState } from '../conditions.js';
import { reportOf } from '../report.js';
import type { Access } from '../secrets.js';
import { consumerKey } from '../spec.js';
import { recordsPath, resourcesPath, toRecord } from '../store.js';
import { type Fleet, restarting } from './fleet.js';
import { errorFields, type Log } from './log.js';
import { formatStatus, saveStatus } from './status.js';
import { createSecretWatches, type Mirror, mirror, POLL_MS } from './watches.js';

export interface Term {
  readonly namespace: string;
  readonly log: Log;
  readonly checkInterval: number;
  /** Hears whether the records can be listed. */
  readonly onList: (ok: boolean) => void;
}

// `link apply` writes a record and then its Link, and one reconcile should see both.
const SETTLE_MS = 300;
// Keeps polling to ten requests a second, however many links need it.
const POLL_MS_PER_LINK = 100;
const STATUS_INTERVAL_MS = 2000;
const STATUS_MS_PER_LINK = 10;
const STATUS_REFRESH_MS = 5 * 60_000;

async function keepReporting(access: Required<Access>, fleet: Fleet, { namespace, log }: Term): Promise<void> {
  const { signal, session } = access;
  const now = createSteadyTime(session.host.clock);
  let saved = { text: '', at: 0, hasFailed: false };
  for (;;) {
    await sleep(Math.max(STATUS_INTERVAL_MS, fleet.names().length * STATUS_MS_PER_LINK), signal).catch(() => {});
    if (signal.aborted) return;
    const data = formatStatus(fleet.states().map(reportOf));
    const next = { text: JSON.stringify(data), at: now(), hasFailed: false };
    if (next.text === saved.text && next.at < saved.at + STATUS_REFRESH_MS) continue;
    try {
      await saveStatus(access, namespace, data);
      saved = next;
    } catch (error) {
      if (!saved.hasFailed && !signal.aborted) log('error', 'cannot save the status', errorFields(error));
      saved = { ...saved, hasFailed: true };
    }
  }
}

/** Runs until the signal fires. Trouble with either cluster is logged, and is never a failure. */
export async function lead(access: Required<Access>, fleet: Fleet, term: Term): Promise<void> {
  const { namespace, log, checkInterval, onList } = term;
  const { signal, session } = access;
  const polled = new Set<string>();

  const reconcile = async (name: string): Promise<Result> => {
    const result = await fleet.reconcile(name);
    const state = fleet.stateOf(name);
    if (restarting(state).some(({ written }) => written)) for (const other of fleet.batchable()) queue.add(other);
    if (secrets.set(name, state?.consumers ?? [])) polled.delete(name);
    else polled.add(name);
    if (!polled.has(name) || result.failed) return result;
    const interval = jittered(Math.max(POLL_MS, polled.size * POLL_MS_PER_LINK));
    return { requeueAfter: Math.min(result.requeueAfter ?? Infinity, Math.max(interval, fleet.pauseOf(name))) };
  };
  const queue = createWorkQueue(reconcile, session.host.clock, signal);
  const secrets = createSecretWatches(access, checkInterval, (name, secret, version) => {
    const known = fleet.stateOf(name)?.consumers.find((consumer) => consumerKey(consumer) === consumerKey(secret));
    if (!version || version !== known?.resourceVersion) queue.add(name, Math.max(SETTLE_MS, fleet.pauseOf(name)));
  });

  // Until both are listed, a Link would seem to lack its record.
  const unlisted = new Set(['records', 'Links']);
  let reporting: Promise<void> | undefined;
  const markListed = (what: string): void => {
    if (!unlisted.delete(what) || unlisted.size > 0) return;
    for (const name of fleet.names()) queue.add(name);
    reporting = keepReporting(access, fleet, term);
  };
  const recheck = (name: string): void => {
    fleet.requestCheck(name);
    if (unlisted.size === 0) queue.add(name, SETTLE_MS);
  };
  const logged = new Set<string>();
  const logOnce = (level: 'warn' | 'error', message: string, error: KubecredError): unknown =>
    logged.has(message) || (logged.add(message) && log(level, message, errorFields(error)));

  const records: Mirror = {
    onChange(name, object) {
      // The controller's own renewal of a rolling renewer.
      if (object && object.metadata.resourceVersion === fleet.sourceOf(name)?.record?.metadata.resourceVersion) return;
      fleet.update(name, { record: object && toRecord(object) });
      // With new rights, a watch that was refused may now be allowed.
      if (polled.has(name)) secrets.set(name, []);
      recheck(name);
    },
    onListed() {
      logged.delete('cannot list the links');
      onList(true);
      markListed('records');
    },
    onError(error, phase) {
      if (phase === 'watch') return void logOnce('warn', 'cannot watch the links', error);
      onList(false);
      logOnce('error', 'cannot list the links', error);
    },
  };

  const needsRecheck = (name: string, object: KubeObject | undefined): boolean => {
    const [before, state] = [fleet.sourceOf(name)?.resource, fleet.stateOf(name)];
    if (!object || !before) return true;
    if (object.metadata.uid !== before.metadata.uid || object.metadata.generation !== before.metadata.generation)
      return true;
    // `link apply` writes the status when it has repaired something.
    return state !== undefined && !showsState(object, state);
  };
  const resources: Mirror = {
    onChange(name, object) {
      const isChanged = needsRecheck(name, object);
      fleet.update(name, { resource: object });
      if (isChanged) recheck(name);
    },
    onListed: () => markListed('Links'),
    onError(error) {
      if (error.code !== 'not-found') logOnce('warn', 'cannot watch the Link resources', error);
      if (error.code === 'not-found' || error.code === 'forbidden') markListed('Links');
    },
  };

  await Promise.all([
    mirror(access, recordsPath(namespace), records),
    mirror(access, resourcesPath(namespace), resources),
  ]);
  await Promise.all([queue.settled(), reporting]);
}

import { backOff } from '../../credentials/schedule.js';
import { CONSUMERS } from '../consumers/index.js';
import { createServerLimiter } from '../limits.js';
import { serverOf } from '../record.js';
import { isHalfwayDue } from '../schedule.js';
import type { Access, SecretObject } from '../secrets.js';
import { type LinkState, type TargetState, reconcileLink } from '../reconcile.js';

export interface FleetOptions {
  /** Milliseconds between two questions to a remote about tokens that look fresh. */
  readonly checkInterval: number;
  readonly allowedHosts?: readonly string[];
  /** Told of each reconcile. The link waits for it, so it must be bounded and must not fail. */
  readonly onReconciled: (state: LinkState, previous: LinkState | undefined) => Promise<void>;
}

/** The links that one leader looks after. Each has a timetable of its own, and none waits for another. */
export interface Fleet {
  /** Takes the current records. One that is new or has changed is due at once. */
  sync(records: readonly SecretObject[]): void;
  /** Starts the reconciles that are due, and resolves when they have ended. It may be called while others run. */
  reconcileDue(): Promise<void>;
  /** Starts only those that should share a restart that has just been caused. */
  reconcileBatched(): Promise<void>;
  /** Milliseconds between two looks at the control plane. */
  pollInterval(): number;
  states(): LinkState[];
}

interface Entry {
  record: SecretObject;
  /** The version that a reconcile last replaced, which a list that was under way may still bring. */
  replaced?: string;
  state?: LinkState;
  running: boolean;
  reconcileAt: number;
  verifyAt: number;
  /** Reconciles in a row that failed, and that wrote. */
  failures: number;
  writes: number;
}

const SHORTEST_POLL_MS = 10_000;
// Keeps the polling of targets to ten requests a second, however many links there are.
const POLL_MS_PER_LINK = 100;
const SHARED_RESTART_MS = 60_000;

function restarting(state: LinkState | undefined): TargetState[] {
  return state?.targets.filter(({ consumer }) => CONSUMERS[consumer].restarts) ?? [];
}

function jittered(ms: number): number {
  return ms * (1 - Math.random() / 5);
}

export function createFleet(access: Access, { checkInterval, allowedHosts, onReconciled }: FleetOptions): Fleet {
  const { clock } = access.session.host;
  const entries = new Map<string, Entry>();
  const restartedAt = new Map<string, number>();
  // Links that are known to fail queue among themselves.
  const queues = { sound: createServerLimiter(), failing: createServerLimiter() };
  const pollInterval = (): number =>
    Math.min(checkInterval, Math.max(SHORTEST_POLL_MS, entries.size * POLL_MS_PER_LINK));

  const canBatch = ({ state, failures }: Entry, now: number): boolean =>
    failures === 0 &&
    restarting(state).some(
      ({ namespace, schedule }) =>
        schedule && isHalfwayDue(schedule, now) && now < (restartedAt.get(namespace) ?? -Infinity) + SHARED_RESTART_MS,
    );

  const reschedule = (entry: Entry, state: LinkState, verified: boolean): void => {
    const now = clock.now();
    entry.failures = state.problem ? entry.failures + 1 : 0;
    entry.writes = state.targets.some(({ written }) => written) ? entry.writes + 1 : 0;
    if (verified && !state.problem) entry.verifyAt = now + jittered(checkInterval);
    for (const { namespace, written } of restarting(state)) if (written) restartedAt.set(namespace, now);
    const renewals = [state.renewer, ...state.targets.map(({ schedule }) => schedule)];
    const next = Math.min(
      now + jittered(pollInterval()),
      entry.verifyAt,
      ...renewals.map((one) => one?.renewAt ?? Infinity),
    );
    // A link that is written at every reconcile is fighting another writer, or a remote that refuses its own tokens.
    const pause = jittered(backOff(Math.max(entry.failures, entry.writes)));
    // One broken target must not make the others late.
    const served = state.targets.flatMap(({ schedule }) =>
      schedule && schedule.renewAt > now ? schedule.renewAt : [],
    );
    entry.reconcileAt = state.problem ? Math.min(now + pause, ...served) : Math.max(next, now + pause);
  };

  const reconcile = async (entry: Entry): Promise<void> => {
    if (access.signal?.aborted) return;
    const { record, state: previous } = entry;
    const verify = entry.failures > 0 || clock.now() >= entry.verifyAt;
    const early = canBatch(entry, clock.now()) ? 'along' : undefined;
    const reconciled = await reconcileLink(access, record, { verify, early, allowedHosts });
    if (access.signal?.aborted) return;
    // Most reconciles have no need to ask the remote.
    const state = { ...reconciled, skew: reconciled.skew ?? previous?.skew };
    entry.state = state;
    // A record that arrived meanwhile keeps the link due.
    if (entry.record === record) {
      if (state.rolled) entry.replaced = record.metadata.resourceVersion;
      entry.record = state.record;
      reschedule(entry, state, verify);
    }
    await onReconciled(state, previous);
  };

  const reconcileAll = async (isWanted: (entry: Entry, now: number) => boolean): Promise<void> => {
    const now = clock.now();
    const wanted = [...entries.values()].filter((entry) => !entry.running && isWanted(entry, now));
    await Promise.all(
      wanted.map(async (entry) => {
        entry.running = true;
        const queue = queues[entry.failures > 0 ? 'failing' : 'sound'];
        await queue(serverOf(entry.record), () => reconcile(entry).then(() => entry.failures === 0));
        entry.running = false;
      }),
    );
  };

  return {
    sync(records) {
      const names = new Set(records.map(({ metadata }) => metadata.name));
      for (const name of entries.keys()) if (!names.has(name)) entries.delete(name);
      for (const record of records) {
        const entry = entries.get(record.metadata.name);
        const due = { record, reconcileAt: 0, verifyAt: 0, failures: 0, writes: 0 };
        if (!entry) entries.set(record.metadata.name, { ...due, running: false });
        else if (![entry.record.metadata.resourceVersion, entry.replaced].includes(record.metadata.resourceVersion)) {
          Object.assign(entry, due);
        }
      }
    },
    reconcileDue: () => reconcileAll((entry, now) => now >= entry.reconcileAt || canBatch(entry, now)),
    reconcileBatched: () => reconcileAll(canBatch),
    pollInterval,
    states: () => [...entries.values()].flatMap(({ state }) => state ?? []),
  };
}

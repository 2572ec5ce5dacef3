// The links that one controller manages, and what it knows of each.
import type { Cluster } from '../../kube/objects.js';
import type { Requeue } from '../../kube/queue.js';
import { CONSUMERS } from '../consumers/index.js';
import { createServerLimiter } from '../limits.js';
import { type ConsumerState, type LinkState, reconcileLink } from '../reconcile.js';
import { saveStatus } from '../report.js';
import { isHalfwayDue } from '../schedule.js';
import { type LinkSource, serverOf } from '../store.js';
import { announce } from './announce.js';
import { errorFields, type Log } from './log.js';

export interface FleetOptions {
  /** Where the links are. */
  readonly namespace: string;
  readonly log: Log;
  readonly allowedHosts?: readonly string[];
  readonly onReconciled?: (state: LinkState) => void;
}

interface Entry {
  source: LinkSource;
  state?: LinkState;
}

export interface Fleet {
  readonly entries: ReadonlyMap<string, Readonly<Entry>>;
  /** Takes a new version of a link's record or Link. An undefined part was deleted. */
  update(name: string, parts: Pick<LinkSource, 'record' | 'resource'>): void;
  /** Without `verify` it only renews what is due, and asks to come back at once for the checks. */
  reconcile(name: string, verify: boolean): Promise<Requeue>;
  /** The links that should share a restart that has just been caused. */
  batchable(): string[];
  states(): LinkState[];
}

const SHARED_RESTART_MS = 60_000;

export function restarting(state: LinkState | undefined): ConsumerState[] {
  return state?.consumers.filter((consumer) => CONSUMERS[consumer.for].restarts) ?? [];
}

function resultOf({ renewer, consumers, problem }: LinkState, now: number): Requeue {
  const waits = [renewer, ...consumers.map(({ schedule }) => schedule)].map((one) => (one?.renewAt ?? Infinity) - now);
  // A broken consumer is overdue, and must not make the others late.
  const requeueAfter = Math.min(...waits.filter((wait) => !problem || wait > 0));
  return { failed: problem !== undefined, wrote: consumers.some(({ written }) => written), requeueAfter };
}

export function createFleet(access: Cluster, { namespace, log, allowedHosts, onReconciled }: FleetOptions): Fleet {
  const { clock } = access.session.host;
  const entries = new Map<string, Entry>();
  const restartedAt = new Map<string, number>();
  // Links that are known to fail wait among themselves.
  const limits = { healthy: createServerLimiter(), failing: createServerLimiter() };

  const canBatch = ({ state }: Entry): boolean =>
    !state?.problem &&
    restarting(state).some(
      ({ namespace, schedule }) =>
        schedule &&
        isHalfwayDue(schedule, clock.now()) &&
        Math.abs(clock.now() - (restartedAt.get(namespace) ?? 0)) < SHARED_RESTART_MS,
    );

  const reconcile = async (name: string, entry: Entry, verify: boolean): Promise<Requeue> => {
    const { source, state: previous } = entry;
    if (!source.record && !source.resource) {
      entries.delete(name);
      log('info', 'link removed', { link: name });
      return {};
    }
    const early = canBatch(entry) ? 'along' : undefined;
    const state = await reconcileLink(access, source, { verify, early, allowedHosts, asker: 'controller' });
    if (access.signal?.aborted) return {};
    if (entry.source === source) entry.source = state.source;
    if (!state.source.record && !state.source.resource) return { requeueAfter: 0 };
    entry.state = state;
    for (const { namespace, written } of restarting(state)) if (written) restartedAt.set(namespace, clock.now());
    onReconciled?.(state);
    await announce(access, log, state, previous);
    const result = resultOf(state, clock.now());
    if (!verify && !state.problem) return { ...result, requeueAfter: 0 };
    await saveStatus(access, state, entry.source.resource).catch((error: unknown) => {
      if (!access.signal?.aborted) log('warn', "cannot save the Link's status", { link: name, ...errorFields(error) });
    });
    return result;
  };

  return {
    entries,
    update(name, parts) {
      const entry = entries.get(name) ?? { source: { name, namespace } };
      entry.source = { ...entry.source, ...parts };
      entries.set(name, entry);
    },
    async reconcile(name, verify) {
      const entry = entries.get(name);
      let result: Requeue = {};
      if (!entry) return result;
      const limit = limits[entry.state?.problem ? 'failing' : 'healthy'];
      await limit(entry.state?.link?.server ?? serverOf(entry.source), async () => {
        if (!access.signal?.aborted) result = await reconcile(name, entry, verify);
        return !result.failed;
      });
      return result;
    },
    batchable: () => [...entries].flatMap(([name, entry]) => (canBatch(entry) ? name : [])),
    states: () => [...entries.values()].flatMap(({ state }) => state ?? []),
  };
}

// The links that one controller manages: what it knows of each, and when each is due again.
import { hasCode } from '../../core/error.js';
import { createSteadyTime } from '../../core/host.js';
import { backOff } from '../../credentials/schedule.js';
import { jittered, type Result } from '../../kube/queue.js';
import { CONSUMERS } from '../consumers/index.js';
import { createServerLimiter } from '../limits.js';
import type { LinkRef } from '../names.js';
import { hasLinkAnnotation } from '../published.js';
import { type ConsumerState, type LinkState, reconcileLink } from '../reconcile.js';
import { isHalfwayDue } from '../schedule.js';
import { type Access, loadSecret, secretRef } from '../secrets.js';
import { type LinkSource, serverOf } from '../store.js';

export interface FleetOptions {
  readonly namespace: string;
  /** Milliseconds between two questions to a remote about tokens that look fresh. */
  readonly checkInterval: number;
  readonly allowedHosts?: readonly string[];
  /** The link waits for this, so it must be bounded and must not fail. */
  readonly onReconciled: (state: LinkState, previous: LinkState | undefined) => Promise<void>;
  /** The link's record, its Link and its consumers' Secrets are all gone. */
  readonly onRemoved: (name: string) => void;
}

export interface Fleet {
  /** Takes a new version of a link's record or Link. An undefined part was deleted. */
  update(name: string, parts: Pick<LinkSource, 'record' | 'resource'>): void;
  /** Takes the Secrets that a link had earlier, by which the loss of its record is noticed. */
  remember(name: string, secrets: readonly LinkRef[]): void;
  /** Has the next reconcile check everything. */
  requestCheck(name: string): void;
  reconcile(name: string): Promise<Result>;
  /** The links that should share a restart that has just been caused. */
  batchable(): string[];
  /** Milliseconds until the link's Secrets may be written again. */
  pauseOf(name: string): number;
  sourceOf(name: string): LinkSource | undefined;
  stateOf(name: string): LinkState | undefined;
  names(): string[];
  states(): LinkState[];
}

interface Entry {
  source: LinkSource;
  state?: LinkState;
  secrets: readonly LinkRef[];
  verifyAt: number;
  /** Writes in quick succession, and the time of the last. */
  writes: number;
  wroteAt: number;
}

const SHARED_RESTART_MS = 60_000;
const QUIET_MS = 10_000;

export function restarting(state: LinkState | undefined): ConsumerState[] {
  return state?.consumers.filter((consumer) => CONSUMERS[consumer.for].restarts) ?? [];
}

/** `link remove` deletes the consumers' Secrets and the right to them before the record. An accident leaves them. */
async function hasSecretsLeft(access: Access, { source, secrets }: Entry): Promise<boolean> {
  const left = secrets.map((secret) =>
    loadSecret(access, secretRef(secret)).then(
      (found) => found !== undefined && hasLinkAnnotation(source, found),
      (error: unknown) => !hasCode(error, 'forbidden'),
    ),
  );
  return (await Promise.all(left)).includes(true);
}

export function createFleet(access: Access, options: FleetOptions): Fleet {
  const { namespace, checkInterval, allowedHosts, onReconciled, onRemoved } = options;
  const { clock } = access.session.host;
  // Waits are measured on this. A token's schedule is by the clock itself.
  const steady = createSteadyTime(clock);
  const entries = new Map<string, Entry>();
  const restartedAt = new Map<string, number>();
  // Links that are known to fail wait among themselves.
  const limits = { healthy: createServerLimiter(), failing: createServerLimiter() };

  const entryOf = (name: string): Entry => {
    const entry = entries.get(name) ?? { source: { name, namespace }, secrets: [], verifyAt: 0, writes: 0, wroteAt: 0 };
    entries.set(name, entry);
    return entry;
  };

  const canBatch = ({ state }: Entry): boolean =>
    !state?.problem &&
    restarting(state).some(
      ({ namespace, schedule }) =>
        schedule &&
        isHalfwayDue(schedule, clock.now()) &&
        steady() < (restartedAt.get(namespace) ?? -Infinity) + SHARED_RESTART_MS,
    );

  // A link that is written again and again is competing with another writer, or its remote refuses its own tokens.
  const pauseOf = ({ writes, wroteAt }: Pick<Entry, 'writes' | 'wroteAt'>): number =>
    Math.max(0, wroteAt + backOff(writes) - steady());

  const record = (entry: Entry, state: LinkState): void => {
    const now = steady();
    entry.state = state;
    if (state.link) entry.secrets = state.consumers;
    if (state.consumers.some(({ written }) => written)) {
      entry.writes = now < entry.wroteAt + backOff(entry.writes) + QUIET_MS ? entry.writes + 1 : 1;
      entry.wroteAt = now;
    }
    for (const { namespace, written } of restarting(state)) if (written) restartedAt.set(namespace, now);
  };

  const resultOf = (entry: Entry, { renewer, consumers, problem }: LinkState): Result => {
    const now = clock.now();
    const waits = [renewer, ...consumers.map(({ schedule }) => schedule)].map(
      (one) => (one?.renewAt ?? Infinity) - now,
    );
    // One broken consumer must not make the others late.
    if (problem) return { failed: true, requeueAfter: Math.min(...waits.filter((wait) => wait > 0)) };
    return { requeueAfter: Math.max(Math.min(entry.verifyAt - steady(), ...waits), pauseOf(entry)) };
  };

  const reconcile = async (name: string, entry: Entry): Promise<Result> => {
    const { source, state: previous } = entry;
    if (!source.record && !source.resource && !(await hasSecretsLeft(access, entry)) && entry.source === source) {
      entries.delete(name);
      onRemoved(name);
      return {};
    }
    const verify = previous?.problem !== undefined || steady() >= entry.verifyAt;
    if (verify) entry.verifyAt = steady() + jittered(checkInterval);
    const early = canBatch(entry) ? 'along' : undefined;
    const reconciled = await reconcileLink(access, source, { verify, early, allowedHosts, asker: 'controller' });
    if (access.signal?.aborted) return {};
    // Not every reconcile needs to ask the remote.
    const state = { ...reconciled, skew: reconciled.skew ?? previous?.skew };
    if (entry.source.record === source.record) entry.source = { ...entry.source, record: state.source.record };
    record(entry, state);
    await onReconciled(state, previous);
    return resultOf(entry, state);
  };

  return {
    update(name, parts) {
      const entry = entryOf(name);
      entry.source = { ...entry.source, ...parts };
    },
    remember: (name, secrets) => void (entryOf(name).secrets = secrets),
    requestCheck: (name) => void (entryOf(name).verifyAt = 0),
    async reconcile(name) {
      const entry = entries.get(name);
      let result: Result = {};
      if (!entry) return result;
      await limits[entry.state?.problem ? 'failing' : 'healthy'](
        entry.state?.link?.server ?? serverOf(entry.source),
        async () => {
          if (!access.signal?.aborted) result = await reconcile(name, entry);
          return !result.failed;
        },
      );
      return result;
    },
    batchable: () => [...entries].flatMap(([name, entry]) => (canBatch(entry) ? name : [])),
    pauseOf: (name) => pauseOf(entries.get(name) ?? { writes: 0, wroteAt: 0 }),
    sourceOf: (name) => entries.get(name)?.source,
    stateOf: (name) => entries.get(name)?.state,
    names: () => [...entries.keys()],
    states: () => [...entries.values()].flatMap(({ state }) => state ?? []),
  };
}

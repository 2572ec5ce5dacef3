// List and watch, by the rules of client-go's Reflector (tools/cache/reflector.go).
import type { Session } from '../client/session.js';
import { hasCode, KubecredError } from '../core/error.js';
import { createSteadyTime } from '../core/host.js';
import { checkNames } from '../core/options.js';
import type { KubecredError as NarrowedError } from '../core/narrowed-error.js';
import { createDeadline, sleep } from '../core/wait.js';
import { WATCH_OPTIONS, type WatchEvent, type WatchOptions } from './watch-options.js';
import { type Collection, type KubeObject, listPages, openWatch, parseCollection } from './watch-requests.js';

export type { KubeObject };

/** For a session whose address and login someone else keeps right, so that a watch on it never gives up. */
export interface Upkeep {
  /** Fires when the login that is current now has been replaced. */
  renewed(): AbortSignal;
}

/** Follows each complete list: the events so far describe the whole collection. */
export interface Synced {
  readonly type: 'SYNCED';
}

/** The last state of each object. The consumer may change the object, so what identifies its version is kept apart. */
type Known = Map<string, { readonly uid?: string; readonly version?: string; readonly object: KubeObject }>;

const FIRST_PAUSE_MS = 200;
const LONGEST_PAUSE_MS = 10_000;
// A watch that ends sooner than this, with no event, counts as a failure.
const SHORT_WATCH_MS = 1000;
// A refusal must last this long to be believed. A new credential may be on its way, and an API server that has just
// started refuses everyone until it has read its RBAC rules.
const REFUSAL_GRACE_MS = { usual: 2000, afterOutage: 20_000 };

function keyOf({ metadata: { namespace = '', name } }: KubeObject): string {
  return `${namespace}/${name}`;
}

function remember(known: Known, key: string, object: KubeObject): void {
  known.set(key, { uid: object.metadata.uid, version: object.metadata.resourceVersion, object });
}

/** Yields the differences between `known` and each page of the server's list, and returns the list's resourceVersion. */
async function* relist(collection: Collection, known: Known): AsyncGenerator<WatchEvent[], string> {
  let missing = new Set<string>();
  let version = '';
  for await (const page of listPages(collection)) {
    if (page.isFirst) missing = new Set(known.keys());
    version = page.resourceVersion;
    const events: WatchEvent[] = [];
    for (const object of page.items) {
      const key = keyOf(object);
      const before = known.get(key);
      const { uid, resourceVersion } = object.metadata;
      missing.delete(key);
      if (before && before.uid === uid && before.version === resourceVersion) continue;
      remember(known, key, object);
      if (before && before.uid !== uid) events.push({ type: 'DELETED', object: before.object });
      events.push({ type: before && before.uid === uid ? 'MODIFIED' : 'ADDED', object });
    }
    yield events;
  }
  for (const [key, { object }] of known) {
    if (missing.has(key) && known.delete(key)) yield [{ type: 'DELETED', object }];
  }
  return version;
}

/** The server no longer has that version, or after a restore from backup does not have it yet. */
function needsList({ details: { status, causes } }: KubecredError): boolean {
  return status === 410 || causes?.some(({ reason }) => reason === 'ResourceVersionTooLarge') === true;
}

/** A Status that no retry changes. A failed login that followed a 401 has that status too, and may pass. */
function isRefusal(error: KubecredError): boolean {
  const { status = 0 } = error;
  const isStatus = hasCode(error, 'unauthorized', 'forbidden', 'not-found', 'api-error');
  return isStatus && status < 500 && ![408, 410, 429].includes(status);
}

/** Yields the events of a page or a chunk together, since each step of an async generator costs more than an event. */
async function* follow(
  collection: Collection,
  onRetry: WatchOptions['onRetry'],
  upkeep: Upkeep | undefined,
): AsyncGenerator<readonly (WatchEvent | Synced)[], never> {
  const { session, signal } = collection;
  const now = createSteadyTime(session.host.clock);
  const known: Known = new Map();
  let version: string | undefined;
  let hasListed = false;
  let trouble: { count: number; isOutage: boolean; refusedFor: number; hasListedAgain?: boolean } | undefined;
  for (;;) {
    let failure: KubecredError | undefined;
    let openedAt = Infinity;
    const renewed = upkeep?.renewed();
    try {
      if (version === undefined) {
        version = yield* relist(collection, known);
        hasListed = true;
        yield [{ type: 'SYNCED' }];
      }
      const chunks = await openWatch(collection, version);
      openedAt = now();
      for await (const chunk of chunks) {
        const events: WatchEvent[] = [];
        for (const { type, object } of chunk) {
          trouble = undefined;
          version = object.metadata.resourceVersion ?? version;
          if (type === 'BOOKMARK') continue;
          if (type === 'DELETED') known.delete(keyOf(object));
          else remember(known, keyOf(object), object);
          events.push({ type, object });
        }
        yield events;
      }
    } catch (error) {
      if (signal.aborted || !(error instanceof KubecredError)) throw error;
      failure = error;
    }
    if (now() - openedAt >= SHORT_WATCH_MS) trouble = undefined;
    trouble ??= { count: 0, isOutage: false, refusedFor: 0 };
    const pause = Math.min(FIRST_PAUSE_MS * 2 ** trouble.count++, LONGEST_PAUSE_MS) * (0.5 + Math.random() / 2);
    if (failure) {
      // Until the server has answered once, a failure most likely means a wrong address or login.
      const isFirstContact = !hasListed && known.size === 0 && !needsList(failure);
      const grace = REFUSAL_GRACE_MS[trouble.isOutage ? 'afterOutage' : 'usual'];
      const isFinal = isFirstContact || (isRefusal(failure) && trouble.refusedFor >= grace);
      if (isFinal && (!upkeep || hasCode(failure, 'usage', 'foreign-url'))) throw failure;
      // Compaction is routine, unless a new list has not helped.
      const isRoutine = needsList(failure) && !trouble.hasListedAgain;
      trouble.hasListedAgain = needsList(failure);
      if (needsList(failure)) version = undefined;
      else if (isRefusal(failure)) trouble.refusedFor += pause;
      else Object.assign(trouble, { isOutage: true, refusedFor: 0 });
      session.host.onEvent?.({ step: 'request', message: `the watch will resume after: ${failure.message}` });
      if (!isRoutine) onRetry?.(failure as NarrowedError);
    }
    await sleep(pause, signal, renewed).catch(() => signal.throwIfAborted());
    if (renewed?.aborted) trouble = undefined;
  }
}

/** Ends without an error when the caller's signal fires or the session is closed. */
async function* followUntilEnded(
  session: Session,
  path: string,
  { signal: parent, onRetry }: WatchOptions,
  upkeep?: Upkeep,
): AsyncGenerator<Iterable<WatchEvent | Synced>, void> {
  if (session.pool.closed.aborted) {
    // A link may be removed just before the watch starts, which its caller cannot know.
    if (upkeep) return;
    throw session.pool.closed.reason;
  }
  const { signal, release } = createDeadline(0, Error, parent, session.pool.closed);
  function* untilEnded<T>(events: readonly T[]): Generator<T> {
    for (const event of events) if (!signal.aborted) yield event;
  }
  try {
    for await (const events of follow({ session, signal, ...parseCollection(session, path) }, onRetry, upkeep)) {
      yield untilEnded(events);
      if (signal.aborted) return;
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    release();
  }
}

/** As {@link watchObjects}, and tells when each list is complete. */
export async function* listAndWatch(
  session: Session,
  path: string,
  options: Omit<WatchOptions, 'onSync'> = {},
): AsyncGenerator<WatchEvent | Synced, void> {
  for await (const events of followUntilEnded(session, path, options)) yield* events;
}

/** Every object of a collection as `ADDED`, and then every change. Nothing is read ahead of the consumer. */
export async function* watchObjects(
  session: Session,
  path: string,
  options: WatchOptions = {},
  upkeep?: Upkeep,
): AsyncGenerator<WatchEvent, void> {
  checkNames(options, WATCH_OPTIONS, 'watch');
  for await (const events of followUntilEnded(session, path, options, upkeep)) {
    for (const event of events) {
      if (event.type === 'SYNCED') await options.onSync?.();
      else yield event;
    }
  }
}

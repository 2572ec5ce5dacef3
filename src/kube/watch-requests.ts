// The two requests behind a watch: a list in pages, and one stream of events.
import type { Readable } from 'node:stream';
import * as v from 'valibot';
import { resolvePath } from '../client/paths.js';
import { peek } from '../client/reply.js';
import type { Session } from '../client/session.js';
import { statusError } from '../client/status.js';
import { isMapping, parseJson } from '../core/encoding.js';
import { KubecredError, usageError } from '../core/error.js';
import { MIB } from '../core/files.js';
import { askApi } from './api.js';

/**
 * Any object of the API. Pass your own type to `watch` for the rest of its fields.
 *
 * @example
 * interface Backup extends KubeObject { spec: { schedule: string } }
 * for await (const { object } of kube.watch<Backup>('/apis/example.com/v1/backups')) console.log(object.spec.schedule);
 */
export interface KubeObject {
  apiVersion?: string;
  kind?: string;
  metadata: {
    name: string;
    namespace?: string;
    uid?: string;
    resourceVersion?: string;
    generation?: number;
    creationTimestamp?: string;
    deletionTimestamp?: string;
    finalizers?: string[];
    labels?: Record<string, string>;
    annotations?: Record<string, string>;
    [field: string]: unknown;
  };
  [field: string]: unknown;
}

export interface Collection {
  readonly session: Session;
  readonly signal: AbortSignal;
  /** With the caller's selectors. */
  readonly url: URL;
  readonly pageSize: number;
}

export interface StreamEvent {
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  readonly object: KubeObject;
}

const PAGE_SIZE = 500;
const LIST_TIMEOUT_MS = 90_000;
const LONGEST_EVENT_BYTES = 64 * MIB;
// The server ends each watch after this long or up to a quarter more, so that its clients do not all return together.
const WATCH_SECONDS = 240;

const EVENT_TYPES: readonly unknown[] = ['ADDED', 'MODIFIED', 'DELETED', 'BOOKMARK'];

function isText(value: unknown): boolean {
  return value === undefined || typeof value === 'string';
}

/** A schema would make a copy of each object that it checks, which adds to the peak memory of a large watch. */
function isKubeObject(value: unknown): value is KubeObject {
  const metadata = isMapping(value) && value.metadata;
  return isMapping(metadata) && isText(metadata.name) && isText(metadata.uid) && isText(metadata.resourceVersion);
}

function isStreamEvent(value: unknown): value is StreamEvent {
  return isMapping(value) && EVENT_TYPES.includes(value.type) && isKubeObject(value.object);
}

const text = v.optional(v.string());
const listSchema = v.object({
  apiVersion: text,
  kind: text,
  metadata: v.object({ resourceVersion: text, continue: v.nullish(v.string()) }),
  items: v.nullable(v.custom<KubeObject[]>((items) => Array.isArray(items) && items.every(isKubeObject))),
});
const errorSchema = v.object({ type: v.literal('ERROR'), object: v.object({ code: v.number() }) });

function invalidAnswer({ session, url }: Collection, reason: string, fix?: string): KubecredError {
  return new KubecredError('api-response-invalid', `the answer to ${url.pathname} ${reason}`, {
    origin: session.target.endpoint.origin,
    fix: fix ?? 'Check that server is the address of the API server, and look at any proxy on the way.',
  });
}

/** `limit` in the query is the size of a page. */
export function parseCollection({ route }: Session, path: string): Pick<Collection, 'url' | 'pageSize'> {
  const url = new URL(route.origin + resolvePath(route, String(path)));
  const reserved = ['resourceVersion', 'continue', 'sendInitialEvents'].find((name) => url.searchParams.has(name));
  if (reserved) throw usageError(`watch() sets ${reserved} itself`, 'Take it out of the path.');
  const pageSize = Number(url.searchParams.get('limit')) || PAGE_SIZE;
  for (const name of ['watch', 'limit']) url.searchParams.delete(name);
  return { url, pageSize };
}

function withQuery({ url }: Collection, query: Readonly<Record<string, string | number | undefined>>): string {
  const full = new URL(url);
  for (const [name, value] of Object.entries(query)) if (value) full.searchParams.set(name, String(value));
  return full.href;
}

/** The pages of one consistent list. After a list that has expired, it starts again, so an item may come twice. */
export async function* listPages(
  collection: Collection,
): AsyncGenerator<{ items: KubeObject[]; resourceVersion: string; isFirst: boolean }> {
  const { session, signal } = collection;
  let limit = collection.pageSize;
  let token: string | undefined;
  for (;;) {
    const path = withQuery(collection, { limit, continue: token });
    const call = { path, signal, timeout: LIST_TIMEOUT_MS, limit: (limit ? 64 : 480) * MIB };
    const { status, body, complete } = await askApi(session, call);
    if (status === 410 && token) {
      // The consumer was slower than the server's compaction, and would be again. client-go too asks for it all then.
      [limit, token] = [0, undefined];
      continue;
    }
    if (status !== 200) throw statusError(session, status, body);
    if (!complete) {
      if (limit <= 1) throw invalidAnswer(collection, 'is over the size limit', 'Narrow the watch with a selector.');
      limit = Math.ceil(limit / 8);
      continue;
    }
    const list = parseJson(body.toString());
    if (!v.is(listSchema, list)) {
      if (!isKubeObject(list)) throw invalidAnswer(collection, 'is not a Kubernetes list');
      const fix = 'Pass the path of a collection. For one object, add ?fieldSelector=metadata.name=NAME to that.';
      throw usageError(`${collection.url.pathname} is one object, and not a collection`, fix);
    }
    // The items of a built-in list lack the type that its events have.
    const kind = list.kind?.replace(/List$/, '');
    const items = list.items ?? [];
    for (const item of items) {
      item.kind ??= kind;
      item.apiVersion ??= list.apiVersion;
    }
    yield { items, resourceVersion: list.metadata.resourceVersion ?? '', isFirst: !token };
    token = list.metadata.continue || undefined;
    if (!token) return;
  }
}

/** The lines that each chunk completes. Whole lines only: what a broken connection has cut short is asked for again. */
async function* linesOf(body: Readable, tooLong: () => Error): AsyncGenerator<string[]> {
  let parts: Buffer[] = [];
  let size = 0;
  for await (const chunk of body as AsyncIterable<Buffer>) {
    const lines: string[] = [];
    let start = 0;
    for (let end = chunk.indexOf(10); end >= 0; start = end + 1, end = chunk.indexOf(10, start)) {
      if (size === 0) {
        lines.push(chunk.toString('utf8', start, end));
      } else {
        lines.push(Buffer.concat([...parts, chunk.subarray(start, end)]).toString());
        [parts, size] = [[], 0];
      }
    }
    yield lines;
    if (start < chunk.length) parts.push(chunk.subarray(start));
    if ((size += chunk.length - start) > LONGEST_EVENT_BYTES) throw tooLong();
  }
}

/** Starts one watch. Its events come by chunk. They end when the server ends it, and an `ERROR` event is thrown as its Status. */
export async function openWatch(
  collection: Collection,
  resourceVersion: string,
): Promise<AsyncIterable<StreamEvent[]>> {
  const { session } = collection;
  const timeoutSeconds = Math.round(WATCH_SECONDS * (1 + Math.random() / 4));
  const path = withQuery(collection, { watch: 'true', allowWatchBookmarks: 'true', resourceVersion, timeoutSeconds });
  const reply = await session.request({ method: 'GET', path, signal: collection.signal, resumable: true });
  reply.body.on('error', () => {});
  if (reply.status !== 200) {
    const { start } = await peek(reply).finally(() => reply.body.destroy());
    throw statusError(session, reply.status, start);
  }
  return eventsOf(collection, reply.body);
}

function parseEvent(collection: Collection, line: string): StreamEvent {
  const event = parseJson(line);
  if (isStreamEvent(event)) return event;
  if (!v.is(errorSchema, event)) throw invalidAnswer(collection, 'is not a stream of watch events');
  throw statusError(collection.session, event.object.code, Buffer.from(JSON.stringify(event.object)));
}

async function* eventsOf(collection: Collection, body: Readable): AsyncGenerator<StreamEvent[]> {
  for await (const lines of linesOf(body, () => invalidAnswer(collection, 'has an event over the limit of 64 MiB'))) {
    const events: StreamEvent[] = [];
    try {
      for (const line of lines) if (line.trim()) events.push(parseEvent(collection, line));
    } finally {
      // Those before an error come first.
      yield events;
    }
  }
}

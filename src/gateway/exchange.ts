// One request to the gateway, as the stages of pipeline.ts see it.
import { STATUS_CODES } from 'node:http';
import { Readable } from 'node:stream';
import type { KubecredError } from '../core/error.js';
import { MIB } from '../core/files.js';
import { readUpTo } from '../core/streams.js';
import type { Access } from '../kube/rbac.js';
import type { HeaderMap, Reply } from '../transport/exchange.js';
import type { Grant } from './grants.js';
import type { RequestHead, RequestInfo } from './policy/request-info.js';
import type { Upstream } from './upstreams.js';

export interface Exchange {
  /** Its body is read through `body`. */
  readonly request: RequestHead;
  /** Whether the caller asked to switch protocols. */
  readonly upgrades: boolean;
  /** Fires when the caller disconnects before the end. */
  readonly signal: AbortSignal;
  readonly grant: Grant;
  /** How the API server will read the request, or why that is not certain. */
  readonly classify: () => Classification | KubecredError;
  /** A stream if it is too large or too slow to be held. */
  readonly body: () => Promise<Buffer | Readable | undefined>;
  /** Throws if the context cannot be used. It starts no login. */
  readonly upstream: () => Upstream;
  /** Sent in place of the caller's headers of the same names. */
  readonly headers?: HeaderMap;
  /** Why the policy does not allow the request, if a person still can. */
  readonly objection?: KubecredError;
  /** What later stages tell the journal. */
  readonly progress: ExchangeNotes;
}

export interface Classification {
  readonly info: RequestInfo;
  /** The rights that it needs at the gateway. The first is the request's own. */
  readonly needs: readonly [Access, ...Access[]];
}

export interface ExchangeNotes {
  /** The answer of `kubecred approve`, or the earlier one that covers this request. */
  approval?: string;
  /** Called just before the request leaves. If it throws, the request does not. */
  onForward?: (exchange: Exchange) => Promise<void>;
}

export type Next = (exchange: Exchange) => Promise<Reply>;

/** Returns a reply of its own, or that of the later stages. To refuse, it throws a KubecredError. */
export type Stage = (exchange: Exchange, next: Next) => Promise<Reply>;

/** For a stage that reads the reply. client-go asks for protobuf first, and also accepts JSON. */
export const PLAIN_JSON = { accept: 'application/json', 'accept-encoding': 'identity' } as const;

/** Above the 3 MiB that an API server accepts for an object. */
export const MAX_OBJECT_BYTES = 8 * MIB;

export function withHeaders(exchange: Exchange, headers: HeaderMap): Exchange {
  return { ...exchange, headers: { ...exchange.headers, ...headers } };
}

export function jsonReply(status: number, value: unknown, more: Readonly<Record<string, string>> = {}): Reply {
  const body = Buffer.from(JSON.stringify(value));
  const headers = {
    'content-type': 'application/json',
    'content-length': String(body.length),
    'cache-control': 'no-store',
    ...more,
  };
  const rawHeaders = Object.entries(headers).flat();
  return { status, statusText: STATUS_CODES[status] ?? '', headers, rawHeaders, body: Readable.from([body]) };
}

/** The body of a reply that holds one object, and the reply to pass on. A larger body is passed on unread. */
export async function readReply(reply: Reply): Promise<{ readonly bytes?: Buffer; readonly reply: Reply }> {
  const { bytes, complete } = await readUpTo(reply.body, MAX_OBJECT_BYTES);
  if (complete) return { bytes, reply: { ...reply, body: Readable.from([bytes]) } };
  reply.body.unshift(bytes);
  return { reply };
}

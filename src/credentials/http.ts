import type { IncomingHttpHeaders } from 'node:http';
import { formatDuration } from '../core/duration.js';
import { KubecredError } from '../core/error.js';
import { MIB } from '../core/files.js';
import type { Host } from '../core/host.js';
import { readUpTo } from '../core/streams.js';
import { onAbort } from '../core/wait.js';
import type { PemSource } from '../kubeconfig/target.js';
import type { Outgoing } from '../transport/exchange.js';
import { createPool, type Pool } from '../transport/pool.js';
import { resolveRoute } from '../transport/route.js';

export interface ServiceRequest extends Omit<Outgoing, 'path'> {
  /** Absent, the system's roots apply. It is never the cluster's CA. */
  readonly certificateAuthority?: PemSource;
  readonly insecure?: boolean;
  /** From {@link withSharedPools}. Without it, the request has a connection of its own. */
  readonly pools?: SharedPools;
}

/** By origin. */
export type SharedPools = Map<string, Pool>;

export interface ServiceReply {
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  readonly text: string;
}

// A refresh makes several requests under a lock, for which other processes wait 90 s.
const TIMEOUT_MS = 14_000;
const TICK_MS = 1000;

/**
 * Counts only the time in which this process runs. After a suspend, one timer would fire before the socket is read,
 * and an answer that waits there, with a refresh token that has been rotated, would be lost.
 */
function afterRunning(ms: number, callback: () => void): () => void {
  let left = ms;
  const timer = setInterval(() => (left -= TICK_MS) <= 0 && callback(), TICK_MS).unref();
  return () => clearInterval(timer);
}

/** For requests in quick succession, with the same CA and proxy, so that a host costs them one handshake. */
export function withSharedPools<T>(work: (pools: SharedPools) => Promise<T>): Promise<T> {
  const pools: SharedPools = new Map();
  return work(pools).finally(() => pools.forEach((pool) => pool.close()));
}

/** One request to an identity service, through the environment's proxy. It fails with the transport's own errors. */
export async function callService(url: URL, request: ServiceRequest, host: Host): Promise<ServiceReply> {
  const { certificateAuthority, insecure = false, pools, ...outgoing } = request;
  const endpoint = { server: url.origin, certificateAuthority, insecure, disableCompression: true };
  const pool = pools?.get(url.origin) ?? createPool(resolveRoute(endpoint, host), host);
  pools?.set(url.origin, pool);
  const fix = 'Try again later.';
  const timedOut = (): Error =>
    new KubecredError('request-timeout', `${url.host} did not answer within ${formatDuration(TIMEOUT_MS)}`, { fix });
  const ending = new AbortController();
  const { signal } = ending;
  const releases = [
    onAbort(request.signal, () => ending.abort(request.signal?.reason)),
    afterRunning(TIMEOUT_MS, () => ending.abort(timedOut())),
  ];
  try {
    signal.throwIfAborted();
    const { status, headers, body } = await pool.send({ ...outgoing, path: url.pathname + url.search, signal });
    const { bytes, complete } = await readUpTo(body, MIB);
    if (complete) return { status, headers, text: bytes.toString() };
    throw new KubecredError('connection-lost', `${url.host} sent more than the limit of 1 MiB`, { fix });
  } finally {
    for (const release of releases) release();
    if (!pools) pool.close();
  }
}

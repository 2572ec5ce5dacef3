import { once } from 'node:events';
import { createServer } from 'node:http';
import { KubecredError, systemCode, usageError } from '../../core/error.js';
import { quote } from '../../core/text.js';
import type { Metrics, Replica } from './metrics.js';

export interface MetricsAddress {
  /** Absent, every interface. */
  readonly host?: string;
  readonly port: number;
}

export function parseListenAddress(text: string): MetricsAddress {
  const [, bracketed, plain, port] = /^(?:(?:\[([\da-f:]+)\]|([\w.-]*)):)?(\d{1,5})$/i.exec(text) ?? [];
  if (port && Number(port) <= 65_535) return { host: bracketed || plain || undefined, port: Number(port) };
  throw usageError(`--listen ${quote(text)} is not an address`, 'Write it like :8080 or 127.0.0.1:8080.');
}

/** /healthz, /readyz and /metrics, in plain http. None shows a credential. */
export async function createProbeServer(
  address: MetricsAddress,
  replica: Replica,
  metrics: Metrics,
): Promise<{ port: number; close(): void }> {
  const server = createServer({ requestTimeout: 10_000 }, (request, response) => {
    const answer = (status: number, body: string, type = 'text/plain'): void =>
      void response.writeHead(status, { 'content-type': type }).end(body);
    const verdict = (ok: boolean): void => answer(ok ? 200 : 503, ok ? 'ok\n' : 'failing\n');
    const path = request.url?.replace(/\?.*/s, '');
    if (path === '/healthz') verdict(replica.isAlive());
    else if (path === '/readyz') verdict(replica.isReady());
    else if (path !== '/metrics') answer(404, 'There are /healthz, /readyz and /metrics.\n');
    else {
      metrics.render().then(
        (text) => answer(200, text, metrics.contentType),
        () => verdict(false),
      );
    }
  });
  await once(server.listen(address), 'listening').catch((cause: unknown) => {
    const summary = `cannot listen on ${address.host ?? ''}:${address.port} (${systemCode(cause)})`;
    const fix = 'Choose a free port on an address of this machine with --listen.';
    throw new KubecredError('listen-failed', summary, { fix, cause });
  });
  const bound = server.address();
  return {
    port: typeof bound === 'object' && bound ? bound.port : address.port,
    close: () => server.close().closeAllConnections(),
  };
}

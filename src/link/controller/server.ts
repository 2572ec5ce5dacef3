import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import { KubecredError, systemCode, usageError } from '../../core/error.js';
import { quote } from '../../core/text.js';
import type { Metrics } from './metrics.js';

export interface ListenAddress {
  /** Absent, every interface. */
  readonly host?: string;
  readonly port: number;
}

export interface Probes {
  isAlive(): boolean;
  isReady(): boolean;
}

export function parseListenAddress(text: string): ListenAddress {
  const [, bracketed, plain, port] = /^(?:(?:\[([\da-f:]+)\]|([\w.-]*)):)?(\d{1,5})$/i.exec(text) ?? [];
  if (port && Number(port) <= 65_535) return { host: bracketed || plain || undefined, port: Number(port) };
  throw usageError(`--listen ${quote(text)} is not an address`, 'Write it like :8080 or 127.0.0.1:8080.');
}

function answer(response: ServerResponse, status: number, body: string, type = 'text/plain'): void {
  response.writeHead(status, { 'content-type': type }).end(body);
}

/** /healthz, /readyz and /metrics, in plain http. None shows a credential. */
export async function createProbeServer(
  address: ListenAddress,
  probes: Probes,
  metrics: Metrics,
): Promise<{ port: number; close(): void }> {
  const server = createServer({ requestTimeout: 10_000 }, (request, response) => {
    const verdict = (ok: boolean): void => answer(response, ok ? 200 : 503, ok ? 'ok\n' : 'failing\n');
    const path = request.url?.replace(/\?.*/s, '');
    if (path === '/healthz') verdict(probes.isAlive());
    else if (path === '/readyz') verdict(probes.isReady());
    else if (path !== '/metrics') answer(response, 404, 'There are /healthz, /readyz and /metrics.\n');
    else {
      metrics.render().then(
        (text) => answer(response, 200, text, metrics.contentType),
        () => verdict(false),
      );
    }
  });
  await once(server.listen(address), 'listening').catch((cause: unknown) => {
    throw new KubecredError(
      'listen-failed',
      `cannot listen on ${address.host ?? ''}:${address.port} (${systemCode(cause)})`,
      {
        fix: 'Choose a free port on an address of this machine with --listen.',
        cause,
      },
    );
  });
  const bound = server.address();
  return {
    port: typeof bound === 'object' && bound ? bound.port : address.port,
    close: () => server.close().closeAllConnections(),
  };
}

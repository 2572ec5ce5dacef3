import { randomBytes } from 'node:crypto';
import type { Duplex } from 'node:stream';
import { toHeaderMap } from './fetch.js';
import { peek } from './reply.js';
import type { Session } from './session.js';
import { statusError } from './status.js';

/**
 * The request that asks for another protocol.
 * @example
 * await kube.upgrade(path, { headers: { 'sec-websocket-protocol': 'v5.channel.k8s.io' } });
 */
export interface UpgradeInit {
  /** GET by default. SPDY uses POST. */
  readonly method?: string;
  /** Without an Upgrade header, a WebSocket is asked for. */
  readonly headers?: RequestInit['headers'];
  /** Ends the wait for the server's answer. After that, close the socket. */
  readonly signal?: AbortSignal;
}

/**
 * A connection that has switched protocols.
 * @example
 * const { socket, headers }: Upgraded = await kube.upgrade(path);
 */
export interface Upgraded {
  /** The raw connection. Framing is the caller's. */
  readonly socket: Duplex;
  readonly headers: Headers;
}

/**
 * Switches protocols, for exec, attach and port-forward. Any answer but 101 is an error with its `status`.
 * @example
 * const { socket } = await kube.upgrade('/api/v1/namespaces/shop/pods/web/exec?command=date&stdout=true');
 */
export type Upgrade = (path: string | URL, init?: UpgradeInit) => Promise<Upgraded>;

export function createUpgrade(session: Session): Upgrade {
  return async (path, { method = 'GET', signal, ...init } = {}) => {
    const own = toHeaderMap(init.headers);
    const webSocket = /^websocket$/i.test(String(own.upgrade ?? 'websocket')) && {
      upgrade: 'websocket',
      'sec-websocket-version': '13',
      'sec-websocket-key': randomBytes(16).toString('base64'),
    };
    const headers = { ...webSocket, ...own, connection: 'Upgrade' };
    const reply = await session.request({ method, path: String(path).replace(/^ws(s?:)/, 'http$1'), headers, signal });
    if (reply.socket) {
      const pairs = Object.entries(reply.headers).map(([name, value]): [string, string] => [name, String(value)]);
      return { socket: reply.socket, headers: new Headers(pairs) };
    }
    const { start } = await peek(reply).finally(() => reply.body.destroy());
    throw statusError(session, reply.status, start, reply.path);
  };
}

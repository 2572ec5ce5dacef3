import { once } from 'node:events';
import { type AddressInfo, isIPv6, type Server, type Socket } from 'node:net';

export interface Listener {
  readonly host: string;
  readonly port: number;
  /** `host:port` */
  readonly address: string;
  readonly url: string;
  /** Connections accepted so far. For a TLS client that is its number of handshakes. */
  connections(): number;
  openConnections(): number;
  /** Cuts every open connection, and goes on listening. */
  dropConnections(): void;
  /** Lets this process exit while the listener is open. */
  unref(): void;
  close(): Promise<void>;
}

export interface ListenOptions {
  /** 127.0.0.1 by default. */
  readonly host?: string;
  /** A free one by default. */
  readonly port?: number;
}

/** Puts any server on a loopback port, and keeps count of its connections. */
export async function listen(server: Server, scheme: string, options: ListenOptions = {}): Promise<Listener> {
  const { host = '127.0.0.1' } = options;
  const open = new Set<Socket>();
  let accepted = 0;
  server.on('connection', (socket: Socket) => {
    accepted += 1;
    open.add(socket);
    socket.on('error', () => {}).on('close', () => open.delete(socket));
  });
  await once(server.listen({ port: options.port ?? 0, host, backlog: 4096 }), 'listening');
  const { port } = server.address() as AddressInfo;
  const address = `${isIPv6(host) ? `[${host}]` : host}:${port}`;
  const dropConnections = (): void => open.forEach((socket) => socket.destroy());
  return {
    host,
    port,
    address,
    url: `${scheme}://${address}`,
    connections: () => accepted,
    openConnections: () => open.size,
    dropConnections,
    unref: () => void server.unref(),
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        dropConnections();
      }),
  };
}

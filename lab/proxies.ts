import { once } from 'node:events';
import * as http from 'node:http';
import * as https from 'node:https';
import * as net from 'node:net';
import { type Duplex, pipeline } from 'node:stream';
import type { KeyPair } from '../src/pki/create.js';
import { type Listener, listen } from './listen.js';

/** One connection that a proxy made for a client. */
export interface Tunnel {
  /** `host:port` as the client asked for it. */
  readonly target: string;
  /** `user:password`, if the client gave any. */
  readonly auth: string | undefined;
  /** The target sees this as the remote port. */
  readonly localPort: number | undefined;
}

export interface Proxy extends Listener {
  readonly tunnels: readonly Tunnel[];
}

export interface ProxyOptions {
  /** URLs of the only servers it reaches, chosen by port. A client's host name is recorded, and never resolved. */
  readonly targets: readonly string[];
  /** `user:password`. With it, any other client is refused. */
  readonly auth?: string;
}

/** An HTTP proxy, or with a certificate an HTTPS proxy. It tunnels CONNECT and forwards plain requests. */
export async function startHttpProxy(options: ProxyOptions & { readonly certificate?: KeyPair }): Promise<Proxy> {
  const { certificate } = options;
  const tunnels: Tunnel[] = [];
  const server = certificate
    ? https.createServer({ cert: certificate.cert, key: certificate.key.reveal() })
    : http.createServer();
  const open = async (request: http.IncomingMessage, target: string): Promise<net.Socket | 407 | 502> => {
    const header = request.headers['proxy-authorization'];
    const auth = header && Buffer.from(header.replace(/^Basic /, ''), 'base64').toString();
    if (options.auth !== undefined && auth !== options.auth) return 407;
    return (await dial(options, tunnels, target, auth)) ?? 502;
  };

  server.on('connect', (request: http.IncomingMessage, client: Duplex) => {
    client.on('error', () => {});
    void open(request, request.url ?? '').then((upstream) => {
      if (typeof upstream === 'number') client.end(`HTTP/1.1 ${upstream} ${http.STATUS_CODES[upstream]}\r\n\r\n`);
      else join(client, upstream, 'HTTP/1.1 200 OK\r\n\r\n');
    });
  });
  server.on('request', (request: http.IncomingMessage, response: http.ServerResponse) => {
    const [, target = '', path] = /^http:\/\/([^/]+)(.*)/.exec(request.url ?? '') ?? [];
    void open(request, target).then((upstream) => {
      if (typeof upstream === 'number') return void response.writeHead(upstream).end();
      const { 'proxy-authorization': _, ...headers } = request.headers;
      const forwarded = http.request(
        { method: request.method, path, headers, createConnection: () => upstream },
        (reply) =>
          pipeline(reply, response.writeHead(reply.statusCode ?? 502, reply.rawHeaders), () => upstream.destroy()),
      );
      request.pipe(forwarded).on('error', () => response.destroy());
    });
  });
  return { ...(await listen(server, certificate ? 'https' : 'http')), tunnels };
}

/** SOCKS5 (RFC 1928), with a user and password (RFC 1929) if the client offers them. */
export async function startSocksProxy(options: ProxyOptions): Promise<Proxy> {
  const tunnels: Tunnel[] = [];
  const serve = async (client: net.Socket): Promise<void> => {
    const read = async (length: number): Promise<Buffer> => {
      for (;;) {
        const bytes: Buffer | null = length === 0 ? Buffer.alloc(0) : client.read(length);
        if (bytes) return bytes;
        await once(client, 'readable');
      }
    };
    const readCounted = async (): Promise<Buffer> => read((await read(1)).readUInt8());
    const reply = (status: number): Buffer => Buffer.from([5, status, 0, 1, 0, 0, 0, 0, 0, 0]);

    await read(1);
    let auth: string | undefined;
    if ((await readCounted()).includes(2)) {
      client.write(Buffer.from([5, 2]));
      await read(1);
      auth = [await readCounted(), await readCounted()].join(':');
    }
    const refused = options.auth !== undefined && auth !== options.auth;
    client.write(Buffer.from([auth === undefined ? 5 : 1, refused ? 0xff : 0]));
    if (refused) return void client.end();

    const addressType = (await read(4))[3];
    const host = addressType === 3 ? String(await readCounted()) : (await read(addressType === 1 ? 4 : 16)).join('.');
    const upstream = await dial(options, tunnels, `${host}:${(await read(2)).readUInt16BE()}`, auth);
    if (upstream) join(client, upstream, reply(0));
    else client.end(reply(5));
  };
  const server = net.createServer((client) => void serve(client).catch(() => client.destroy()));
  return { ...(await listen(server, 'socks5')), tunnels };
}

async function dial(
  { targets }: ProxyOptions,
  tunnels: Tunnel[],
  target: string,
  auth: string | undefined,
): Promise<net.Socket | undefined> {
  const url = targets.map((text) => new URL(text)).find(({ port }) => target.endsWith(`:${port}`));
  if (!url) return undefined;
  const upstream = net.connect(Number(url.port), url.hostname.replace(/^\[|\]$/g, ''));
  try {
    await once(upstream, 'connect');
  } catch {
    return undefined;
  }
  tunnels.push({ target, auth, localPort: upstream.localPort });
  return upstream;
}

function join(client: Duplex, upstream: net.Socket, greeting: string | Buffer): void {
  client.write(greeting);
  pipeline(client, upstream, client, () => upstream.destroy());
}

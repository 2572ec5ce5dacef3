import type { IncomingMessage } from 'node:http';
import * as https from 'node:https';
import { pipeline } from 'node:stream';
import * as tls from 'node:tls';
import type { KeyPair } from '../src/pki/create.js';
import { type FakeServer, startFakeServer } from './servers.js';
import type { Tokens } from './tokens.js';

export interface TokenGate extends FakeServer {
  /** Requests that came with an expired or revoked token. */
  refusals(): number;
}

/**
 * A second address of the API server, where the lab's tokens die on time. It alters a dead token so that it misses the
 * server's 10 s cache; the 401 is the server's own. TLS ends here, so client certificates do not get through.
 */
export async function startTokenGate(server: string, authority: KeyPair, tokens: Tokens): Promise<TokenGate> {
  const { hostname: host, port } = new URL(server);
  const target = { host, port: Number(port), secureContext: tls.createSecureContext({ ca: authority.cert }) };
  const agent = new https.Agent({ keepAlive: true, noDelay: true });
  // A handshake for each request of a burst would hold up this process, and with it the client under test.
  const forShortRequests = new https.Agent({ keepAlive: true, noDelay: true, maxSockets: 8 });
  let refusals = 0;
  const headersOf = ({ rawHeaders }: IncomingMessage): string[] =>
    rawHeaders.map((value) => {
      if (!value.startsWith('Bearer ') || !tokens.isDead(value.slice('Bearer '.length))) return value;
      refusals += 1;
      return `${value}-dead`;
    });

  const gate = await startFakeServer(
    (request, response) => {
      const { method, url: path } = request;
      const options = { method, path, agent: /[?&](?:watch|follow)=/.test(path ?? '') ? agent : forShortRequests };
      const upstream = https.request({ ...target, ...options, headers: headersOf(request) as never });
      upstream.on('error', () => response.destroy());
      upstream.on('response', (reply) => {
        response.writeHead(reply.statusCode ?? 502, reply.rawHeaders).flushHeaders();
        pipeline(reply, response, () => {});
      });
      request.pipe(upstream);
      response.on('close', () => response.writableFinished || upstream.destroy());
    },
    { authority },
  );
  gate.server.on('upgrade', (request, client, head) => {
    const upstream = tls.connect(target);
    const lines = headersOf(request).map((text, index) => (index % 2 === 0 ? `${text}: ` : `${text}\r\n`));
    upstream.write(`${request.method} ${request.url} HTTP/1.1\r\n${lines.join('')}\r\n`, 'latin1');
    upstream.write(head);
    pipeline(client, upstream, client, () => {});
  });
  const close = (): Promise<void> =>
    gate.close().then(() => [agent, forShortRequests].forEach((each) => each.destroy()));
  return { ...gate, refusals: () => refusals, close };
}

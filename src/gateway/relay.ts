// Writes a reply to the caller.
import type { ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import type { Reply } from '../transport/exchange.js';

type Count = (chunk: Buffer) => void;

// Time for the server to read what the client sent before it disconnected.
const LINGER_MS = 5000;

/** After a 101, bytes pass in both directions unread, so SPDY and WebSocket need no code of their own. */
function splice(client: Socket, server: Socket, { statusText, rawHeaders }: Reply, count: Count): void {
  server.on('error', () => {});
  if (client.destroyed) return void server.destroy();
  const lines = rawHeaders.map((text, index) => (index % 2 === 0 ? `${text}: ` : `${text}\r\n`));
  client.write(`HTTP/1.1 101 ${statusText}\r\n${lines.join('')}\r\n`, 'latin1');
  server.on('close', () => client.resume().destroySoon());
  client.on('close', () => server.setTimeout(LINGER_MS, () => server.destroy()).destroySoon());
  client.pipe(server).pipe(client);
  for (const socket of [client, server]) socket.on('data', count);
}

/** `count` sees each chunk that passes. */
export function relay(reply: Reply, response: ServerResponse, client: Socket, count: Count): void {
  if (reply.socket) return splice(client, reply.socket, reply, count);
  // A body that is cut short must not look complete.
  reply.body.on('error', () => response.destroy());
  if (response.destroyed || reply.body.errored) {
    reply.body.destroy();
    return void response.destroy();
  }
  response.on('close', () => reply.body.destroy());
  response.writeHead(reply.status, [...reply.rawHeaders]);
  // A watch may send no event for minutes, and its client waits for the headers.
  if (!reply.headers['content-length'] && reply.body.readableLength === 0) response.flushHeaders();
  reply.body.on('data', count).pipe(response);
}

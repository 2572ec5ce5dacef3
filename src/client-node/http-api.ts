import { Readable } from 'node:stream';
import type { HttpLibrary, RequestContext, ResponseContext } from '@kubernetes/client-node';
import { readAll } from '../client/reply.js';
import type { Session } from '../client/session.js';
import type { HeaderMap } from '../transport/exchange.js';
import type { Peer } from './peer.js';

export function lowerCaseNames(headers: Readonly<Record<string, string | string[] | undefined>>): HeaderMap {
  const lowered: Record<string, string | string[] | undefined> = {};
  for (const name in headers) lowered[name.toLowerCase()] = headers[name];
  return lowered;
}

/** The transport of the generated APIs. It bypasses `fetch`, which would cost as much as the request itself. */
export function createHttpApi(peer: Peer, session: Session): HttpLibrary {
  const send = async (context: RequestContext): Promise<ResponseContext> => {
    const body = context.getBody();
    const reply = await session.request({
      method: context.getHttpMethod(),
      path: context.getUrl(),
      headers: lowerCaseNames(context.getHeaders()),
      // These APIs take text, and nothing that needs a multipart form.
      body:
        body === undefined ? undefined : Buffer.from(body instanceof URLSearchParams ? String(body) : (body as string)),
      signal: context.getSignal(),
    });
    const headers: Record<string, string> = {};
    for (const name in reply.headers) headers[name] = String(reply.headers[name]);
    const bytes = await readAll(reply.body);
    const content = {
      text: async (): Promise<string> => bytes.toString(),
      binary: async (): Promise<Buffer> => bytes,
      stream: () => Readable.toWeb(Readable.from([bytes])),
    };
    return new peer.ResponseContext(reply.status, headers, content);
  };
  return peer.wrapHttpLibrary({ send });
}

import type { IncomingHttpHeaders } from 'node:http';
import { Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { bufferBody } from '../client/body.js';
import type { Session } from '../client/session.js';
import { lowerCaseNames } from './http-api.js';
import { openStream } from './streams.js';

// The part of undici 8's interface that its fetch uses. Stating it here spares a dependency.
interface DispatchOptions {
  readonly origin: string | URL;
  readonly path: string;
  readonly method: string;
  readonly headers?: Record<string, string>;
  readonly body?: AsyncIterable<Uint8Array> | null;
}

interface Controller {
  rawHeaders?: Buffer[];
  abort(reason: unknown): void;
  pause(): void;
  resume(): void;
}

interface Handler {
  onRequestStart?(controller: Controller, context: unknown): void;
  onResponseStart?(controller: Controller, status: number, headers: IncomingHttpHeaders, statusText: string): void;
  onResponseData?(controller: Controller, chunk: Buffer): void;
  onResponseEnd?(controller: Controller, trailers: IncomingHttpHeaders): void;
  onResponseError?(controller: Controller, error: unknown): void;
}

export interface Dispatcher {
  dispatch(options: DispatchOptions, handler: Handler): boolean;
}

/** What client-node 2 hands to `fetch` for Watch, Log, Metrics and Health. */
export function createDispatcher(session: Session): Dispatcher {
  return {
    dispatch({ origin, path, method, headers = {}, body }, handler) {
      const aborting = new AbortController();
      const { signal } = aborting;
      let stream: Readable | undefined;
      const controller: Controller = {
        abort(reason) {
          aborting.abort(reason);
          stream?.destroy(signal.reason);
        },
        pause: () => void stream?.pause(),
        resume: () => void stream?.resume(),
      };
      const serve = async (): Promise<void> => {
        handler.onRequestStart?.(controller, undefined);
        const { 'accept-encoding': _, ...own } = lowerCaseNames(headers);
        const content = body ? await bufferBody(Readable.from(body, { objectMode: false }), signal) : undefined;
        const reply = await openStream(session, {
          method,
          path: new URL(origin).origin + path,
          headers: own,
          body: content,
          signal,
        });
        stream = reply.body;
        controller.rawHeaders = reply.rawHeaders.map((text) => Buffer.from(text, 'latin1'));
        handler.onResponseStart?.(controller, reply.status, reply.headers, reply.statusText);
        await finished(stream.on('data', (chunk: Buffer) => handler.onResponseData?.(controller, chunk)).resume());
        handler.onResponseEnd?.(controller, {});
      };
      serve().catch((error: unknown) => handler.onResponseError?.(controller, error));
      return true;
    },
  };
}

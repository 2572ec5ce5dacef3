import { PassThrough, Readable } from 'node:stream';
import type { Session } from '../client/session.js';
import { hasCode, KubecredError } from '../core/error.js';
import { isWatch, type Outgoing, type Reply } from '../transport/exchange.js';

// client-node 2 gives up a watch that has been quiet for 30 s, and passes over blank lines.
const HEARTBEAT_MS = 10_000;
const NEWLINE = 10;

/** Log and Metrics replace any error with a bare 500, but pass on the code, message and body of a real one. */
function asStatus({ code, message, fix, evidence, origin }: KubecredError): Reply {
  const body = Readable.from([Buffer.from(JSON.stringify({ code, message, fix, evidence, origin }))]);
  const headers = { 'content-type': 'application/json' };
  return { status: 500, statusText: code, headers, rawHeaders: Object.entries(headers).flat(), body };
}

/**
 * An informer never resumes after an error, but watches again after an end. So, as in client-go, a watch whose
 * connection breaks simply ends.
 */
function keepWatching(events: Readable, session: Session): Readable {
  const output = new PassThrough();
  let betweenLines = true;
  let cancel: () => void;
  const planHeartbeat = (): void => {
    cancel = session.host.clock.after(HEARTBEAT_MS, () => {
      if (betweenLines && !output.writableEnded && !output.writableNeedDrain) output.write('\n');
      planHeartbeat();
    });
  };
  planHeartbeat();
  events.on('data', (chunk: Buffer) => (betweenLines = chunk.at(-1) === NEWLINE)).pipe(output);
  events.on('error', (error) => (hasCode(error, 'connection-lost') ? output.end() : output.destroy(error)));
  return output.on('close', () => {
    cancel();
    events.destroy();
  });
}

/**
 * Log listens for no error on its stream, so one would crash the program. Only a log that was meant to be whole is
 * left to fail, since a quiet end would hide that it was cut short.
 */
function endQuietly(lines: Readable, isFollowed: boolean): Readable {
  const output = lines.pipe(new PassThrough());
  lines.on('error', (error) =>
    isFollowed || hasCode(error, 'connection-closed') ? output.end() : output.destroy(error),
  );
  return output.on('close', () => lines.destroy());
}

/** Sends a request that client-node makes through `fetch` or `ws`, and shapes the answer for the class that made it. */
export async function openStream(session: Session, request: Outgoing): Promise<Reply> {
  const isLog = /\/pods\/[^/]+\/log(?:\?|$)/.test(request.path);
  try {
    // An informer always says where to start, and starts there again when the watch ends.
    const resumable = isWatch(request.path) && /[?&]resourceVersion=/.test(request.path);
    const reply = await session.request({ ...request, resumable });
    if (reply.status !== 200) return reply;
    if (isWatch(request.path)) return { ...reply, body: keepWatching(reply.body, session) };
    return isLog ? { ...reply, body: endQuietly(reply.body, request.path.includes('follow=true')) } : reply;
  } catch (error) {
    const hidesErrors = isLog || (request.path.includes('/apis/metrics.k8s.io/') && !isWatch(request.path));
    if (hidesErrors && error instanceof KubecredError) return asStatus(error);
    throw error;
  }
}

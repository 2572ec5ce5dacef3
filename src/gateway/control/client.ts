// Reaches a control server through the file in which it has left its address.
import { request } from 'node:https';
import * as v from 'valibot';
import { parseJson } from '../../core/encoding.js';
import { MIB } from '../../core/files.js';
import { readPrivate } from '../../core/private-folder.js';
import { isRunning } from '../../core/processes.js';
import { readUpTo } from '../../core/streams.js';
import { abortable } from '../../core/wait.js';

/** Has no version and no body, so that any kubecred can stop any agent. The connection ends when the process does. */
export const STOP_PATH = '/stop';

const presenceSchema = v.object({
  version: v.literal(1),
  pid: v.pipe(v.number(), v.integer(), v.minValue(1)),
  port: v.pipe(v.number(), v.integer(), v.minValue(1), v.maxValue(65_535)),
  ca: v.string(),
  secret: v.pipe(v.string(), v.minLength(32)),
});

export type Presence = v.InferOutput<typeof presenceSchema>;

/** Returns nothing if the file is absent or damaged, or was left behind by a process that was killed. */
export function loadPresence(file: string): Presence | undefined {
  const parsed = v.safeParse(presenceSchema, parseJson(readPrivate(file)?.toString() ?? ''));
  return parsed.success && isRunning(parsed.output.pid) ? parsed.output : undefined;
}

/** Resolves to nothing if the server is gone. Whatever else has taken its port lacks its certificate, and is told nothing. */
export function post(
  { port, ca, secret }: Presence,
  path: string,
  input: unknown,
  signal: AbortSignal,
): Promise<{ readonly status: number; readonly body: Buffer } | undefined> {
  const answer = new Promise<{ status: number; body: Buffer } | undefined>((resolve) => {
    const headers = { authorization: `Bearer ${secret}` };
    const options = { host: '127.0.0.1', port, path, method: 'POST', headers, ca, rejectUnauthorized: true };
    let hasAnswered = false;
    const outgoing = request({ ...options, agent: false, signal }, (response) => {
      hasAnswered = true;
      const status = response.statusCode ?? 0;
      readUpTo(response, 64 * MIB).then(
        ({ bytes }) => resolve(status === 401 ? undefined : { status, body: bytes }),
        // The answer to a stop is cut short by the end of the process.
        () => resolve(path === STOP_PATH ? { status, body: Buffer.alloc(0) } : undefined),
      );
    });
    outgoing.on('error', () => hasAnswered || resolve(undefined)).end(JSON.stringify(input));
  });
  return abortable(answer, signal);
}

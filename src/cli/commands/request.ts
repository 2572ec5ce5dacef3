import { createReadStream } from 'node:fs';
import { validateHeaderName } from 'node:http';
import type { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import type { Command } from 'commander';
import { bufferBody } from '../../client/body.js';
import { toHeaderBytes } from '../../client/headers.js';
import { peek } from '../../client/reply.js';
import { openSession } from '../../client/open.js';
import type { Session } from '../../client/session.js';
import { statusError } from '../../client/status.js';
import { systemCode, usageError } from '../../core/error.js';
import { fileProblem, unwritable } from '../../core/files.js';
import { quote } from '../../core/text.js';
import { abortable } from '../../core/wait.js';
import type { Outgoing } from '../../transport/exchange.js';
import { addExamples, connectOptions, repeated } from '../flags.js';
import { interruptible } from '../interrupt.js';

interface Flags {
  readonly method?: string;
  readonly header?: string[];
  readonly data?: string;
}

function parseHeaders(lines: readonly string[]): Record<string, string[]> {
  const headers: Record<string, string[]> = Object.create(null);
  for (const line of lines) {
    const [, name = '', value = ''] = /^([^:]*):(.*)$/.exec(line) ?? [];
    try {
      validateHeaderName(name);
    } catch {
      throw usageError('a header is not of the form "Name: value"', "Write it like -H 'Accept: application/yaml'.");
    }
    if (/^(?:proxy-)?authorization$/i.test(name)) {
      throw usageError(`${name} is not taken from an argument, where ps shows it`, 'Use --token-file FILE.');
    }
    (headers[name.toLowerCase()] ??= []).push(toHeaderBytes(value.trim()));
  }
  return headers;
}

async function loadBody(data: string, signal: AbortSignal): Promise<Buffer | Readable> {
  if (!data.startsWith('@')) return Buffer.from(data);
  const file = data.slice(1);
  return bufferBody(file === '-' ? process.stdin : createReadStream(file), signal).catch((error: unknown) => {
    throw usageError(`cannot read the data in ${quote(file)}: ${fileProblem(error)}`, 'Name a readable file after @.');
  });
}

async function send(session: Session, request: Outgoing): Promise<void> {
  const answer = await session.request(request);
  if (answer.status < 200 || answer.status > 299) throw statusError(session, answer.status, (await peek(answer)).start);
  await pipeline(answer.body, process.stdout, { end: false }).catch((error: unknown) => {
    if (systemCode(error) === 'EPIPE') return;
    throw error instanceof Error && 'syscall' in error ? unwritable('standard output', error) : error;
  });
}

export function define(command: Command): void {
  command
    .description('Send one logged-in request, and print the body of the answer. Any status but 2xx is a failure.')
    .argument('<path>', 'a path below the server, with any query')
    .option('-X, --method <method>', 'the method (default: GET, or POST with -d)')
    .option('-H, --header <header>', 'a header as "Name: value" (repeatable)', repeated)
    .option('-d, --data <data>', 'the body, JSON by default; @FILE reads a file and @- standard input')
    .action((path: string, { data, header = [], ...flags }: Flags) =>
      interruptible(async (signal) => {
        const method = flags.method?.toUpperCase() ?? (data === undefined ? 'GET' : 'POST');
        const type = method === 'PATCH' ? 'application/merge-patch+json' : 'application/json';
        const headers = { ...(data !== undefined && { 'content-type': type }), ...parseHeaders(header) };
        const body = data === undefined ? undefined : await loadBody(data, signal);
        // One short request gains nothing from HTTP/2, whose module takes time to load. A stream needs its health checks.
        const http2 = /[?&](?:watch|follow)=|\/watch\//.test(path);
        const session = await abortable(openSession(connectOptions(command), { http2 }), signal);
        await send(session, { method, path, headers, body, signal }).finally(() => session.close());
        // Nothing is left to do, and Node's orderly shutdown takes a few milliseconds.
        process.stdout.write('', () => process.exit());
      }),
    );
  addExamples(
    command,
    'kubecred request /version',
    "kubecred request '/api/v1/pods?watch=true' --context prod",
    'kubecred request /api/v1/namespaces -d @namespace.json',
    'kubecred request /healthz --server URL --certificate-authority ca.crt --token-file token',
  );
}

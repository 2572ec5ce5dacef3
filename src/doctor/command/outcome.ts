// What a watched command did, and which of its requests made it fail.
import * as v from 'valibot';
import { statusSchema } from '../../client/status.js';
import { parseJson } from '../../core/encoding.js';
import type { KubecredError } from '../../core/error.js';
import type { Access } from '../../kube/rbac.js';
import type { Reply } from '../../transport/exchange.js';

export interface WatchedRequest {
  readonly context: string;
  readonly method: string;
  /** With its query. */
  readonly path: string;
  readonly access?: Access;
  /** The protocol that it asked to switch to. */
  readonly upgrade?: string;
  readonly status?: number;
  readonly headers?: Reply['headers'];
  /** The start of an answer that is no success. */
  readonly body?: Buffer;
  /** Why there was no answer. */
  readonly error?: KubecredError;
}

export interface CommandOutcome {
  readonly words: readonly string[];
  /** How it failed, such as "exit code 1". Absent for a success. */
  readonly failure?: string;
  /** Why it was not started. */
  readonly error?: KubecredError;
  /** The end of what it printed. Only an error that it relays from a stream is ever shown. */
  readonly output: string;
  /** In the order of their answers. */
  readonly requests: readonly WatchedRequest[];
}

export interface CommandCause {
  readonly request: WatchedRequest;
  /** The command printed this failure, but went on after it. */
  readonly isGuess: boolean;
}

const DISCOVERY = /^\/(?:version|openapi\/.*|api(?:\/v1)?|apis(?:\/[^/]+){0,2})\/?$/;
const SHELL = /(?:^|[\\/])(?:(?:ba|da|z|k)?sh|pwsh|powershell|cmd|make)(?:\.exe)?$|\.sh$/;

const pathOf = ({ path }: WatchedRequest): string => path.replace(/\?.*/s, '');
const isDiscovery = (request: WatchedRequest): boolean => DISCOVERY.test(pathOf(request));

function isFailure({ status = 500 }: WatchedRequest): boolean {
  return status >= 400;
}

/** The `message` of a Status in protobuf, which follows its `status`: k8s.io/apimachinery's generated.proto. */
function readProtobufMessage(body: Buffer): string | undefined {
  const at = body.indexOf('\x12\x07Failure\x1a', 0, 'latin1');
  if (at < 0) return undefined;
  const [low = 0, high = 0] = body.subarray(at + 10);
  const [start, size] = low < 128 ? [at + 11, low] : [at + 12, (low & 127) + high * 128];
  return body.toString('utf8', start, start + size);
}

/** The answer's body, with a Status in protobuf turned into JSON. */
export function bodyOf({ body = Buffer.alloc(0) }: WatchedRequest): Buffer {
  const message = body.toString('latin1', 0, 4) === 'k8s\0' && readProtobufMessage(body);
  return message ? Buffer.from(JSON.stringify({ kind: 'Status', message })) : body;
}

export function messageOf(request: WatchedRequest): string {
  const text = bodyOf(request).toString();
  const status = parseJson(text);
  return request.error?.message ?? (v.is(statusSchema, status) ? status.message : text.trim());
}

/** Clients quote a message with their own escapes and line breaks. */
function isQuoted(request: WatchedRequest, output: string): boolean {
  const letters = (text: string): string => text.replace(/\\n|[^\p{L}\d]/gu, '');
  const message = letters(messageOf(request)).slice(0, 200);
  return message !== '' && letters(output).includes(message);
}

/** The failures that no later request corrected: by a retry, in another protocol, or by creating what was absent. */
export function listOpenFailures({ requests }: CommandOutcome): WatchedRequest[] {
  const succeeded = new Set<string>();
  const open: WatchedRequest[] = [];
  for (const request of requests.toReversed()) {
    const path = pathOf(request);
    const key = `${request.upgrade ? 'UPGRADE' : request.method} ${path}`;
    const creations = [`POST ${path.replace(/\/[^/]*$/, '')}`, `PATCH ${path}`, `PUT ${path}`];
    const isCorrected = [key, ...(request.status === 404 ? creations : [])].some((each) => succeeded.has(each));
    if (!isFailure(request)) succeeded.add(key);
    else if (!isCorrected) open.unshift(request);
  }
  return open;
}

/** The context that the command's own flag chooses. kubectl and helm send nothing if that cannot be used. */
export function findNamedContext({ words }: CommandOutcome): string | undefined {
  const own = words.includes('--') ? words.slice(0, words.indexOf('--')) : words;
  if (!/(?:^|[\\/])(?:kubectl|oc|helm|flux|k9s)(?:\.exe)?$/.test(own[0] ?? '')) return undefined;
  const at = own.findLastIndex((word) => /^--(?:kube-)?context(?:=|$)/.test(word));
  return at < 0 ? undefined : (/=(.*)/s.exec(own[at] ?? '')?.[1] ?? own[at + 1]);
}

/** The API server accepts a WebSocket before it calls the kubelet, so that call fails inside the stream, and not with a status. */
function findStreamFailure({ requests }: CommandOutcome, lastLine: string): CommandCause | undefined {
  const request = requests.findLast((each) => !isDiscovery(each));
  const said = /unable to upgrade connection: (.*)|(error (?:dialing backend|sending request).*)/.exec(lastLine);
  if (request?.status !== 101 || !said) return undefined;
  const message = said[1] ?? said[2] ?? '';
  const status = message.startsWith('Unauthorized') ? 401 : message.startsWith('Forbidden') ? 403 : 500;
  return { request: { ...request, status, body: Buffer.from(message) }, isGuess: false };
}

export function findCause(outcome: CommandOutcome): CommandCause | undefined {
  const { failure, requests, output, words } = outcome;
  if (!failure) return undefined;
  const lastSuccess = requests.findLastIndex((request) => !isFailure(request) && !isDiscovery(request));
  const lastLine = output.trimEnd().split('\n').at(-1) ?? '';
  const inStream = findStreamFailure(outcome, lastLine);
  if (inStream) return inStream;
  const causes = listOpenFailures(outcome).flatMap((request): CommandCause[] => {
    const wentOn = requests.indexOf(request) < lastSuccess;
    // Clients expect these answers in ordinary use, and pass over a group whose discovery fails.
    const isOrdinary = request.status === 404 || request.status === 409;
    if (isDiscovery(request) && (wentOn || (isOrdinary && !isQuoted(request, lastLine)))) return [];
    if (!wentOn) return isOrdinary && !isQuoted(request, output) ? [] : [{ request, isGuess: false }];
    if (isQuoted(request, lastLine)) return [{ request, isGuess: false }];
    // The next command of a script is no part of the one that failed.
    return isQuoted(request, output) && !SHELL.test(words[0] ?? '') ? [{ request, isGuess: true }] : [];
  });
  const rank = ({ request, isGuess }: CommandCause): number =>
    (isGuess ? 4 : 0) + (isDiscovery(request) ? 2 : 0) + (request.status === 404 ? 1 : 0);
  return causes.toReversed().toSorted((a, b) => rank(a) - rank(b))[0];
}

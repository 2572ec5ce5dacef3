import { STATUS_CODES } from 'node:http';
import * as v from 'valibot';
import type { ErrorCode } from '../core/codes/index.js';
import { parseJson } from '../core/encoding.js';
import { KubecredError } from '../core/error.js';
import { redact } from '../core/redact.js';
import { shellCommand } from '../core/shell-command.js';
import { printable } from '../core/text.js';
import { explainStatus } from './answers.js';
import { authorizationOf } from './headers.js';
import type { Session } from './session.js';

const text = v.optional(v.string());
const detailsSchema = v.object({
  kind: text,
  group: text,
  name: text,
  uid: text,
  causes: v.optional(v.array(v.object({ reason: text, message: text, field: text }))),
  retryAfterSeconds: v.optional(v.number()),
});
export const statusSchema = v.object({
  kind: v.literal('Status'),
  message: v.string(),
  reason: v.fallback(text, undefined),
  details: v.fallback(detailsSchema, {}),
});

const KINDS: Readonly<Record<number, readonly [ErrorCode, string]>> = {
  403: ['forbidden', 'Ask an administrator for that right, or use another context.'],
  404: ['not-found', 'Check the path, the name and the namespace.'],
  410: ['api-error', 'The server no longer has that version. List again, and continue from the new resourceVersion.'],
  409: ['conflict', 'Read the object again, and apply the change to its current version.'],
};

/** Outside text with the session's own credential masked, in case a server echoes it. */
export function withoutSecrets(session: Pick<Session, 'credentials'>, text: string): string {
  const credential = session.credentials.state().credential ?? {};
  const asSent = authorizationOf(credential)?.replace(/^\w+ /, '');
  const known = [credential.token?.reveal(), credential.basic?.password.reveal(), asSent];
  return redact(
    text,
    known.filter((secret) => secret !== undefined),
  );
}

/** The error for an answer that is not a success. The request's `path` can show who really answered. */
export function statusError(
  session: Pick<Session, 'target' | 'credentials'>,
  status: number,
  body: Buffer,
  path?: string,
): KubecredError {
  const mask = (words: string): string => withoutSecrets(session, words);
  const answer = body.toString('utf8', 0, 64 * 1024);
  const parsed = v.safeParse(statusSchema, parseJson(answer, mask));
  const message = parsed.success ? parsed.output.message : mask(answer.trim());
  const [first = '', ...further] = parsed.success ? message.split('\n', 20) : [message];
  const said = printable(first, 600);
  // A gateway gives its error code as the cause. Kubernetes' own reasons start with a capital letter.
  const isGateway = parsed.success && /^[a-z]+(?:-[a-z]+)*$/.test(parsed.output.details.causes?.[0]?.reason ?? '');
  const name = STATUS_CODES[status] ?? 'Error';
  const { context, auth } = session.target;
  const doctor = shellCommand('kubecred', 'doctor', ...(context ? ['--context', context] : []));
  const [code, fix] =
    status === 401
      ? (['unauthorized', `Log in again. To find out why it was refused:\n  ${doctor}`] as const)
      : (KINDS[status] ?? ['api-error', status < 500 ? 'Correct the request.' : 'Try again, or check the API server.']);
  const inSummary = parsed.success && said && said !== name;
  const kind = parsed.success ? parsed.output.details.kind : undefined;
  const known = isGateway
    ? undefined
    : explainStatus({ status, message, isStatus: parsed.success, kind, path }, session.target, doctor);
  const summary = `the server answered ${status} ${name}${inSummary ? `: ${said}` : ''}`;
  return new KubecredError(known?.code ?? code, known ? `${summary.replace(/:$/, '')}: ${known.cause}` : summary, {
    status,
    details: { ...(parsed.success && { reason: parsed.output.reason, ...parsed.output.details }), message },
    origin: known ? known.origin : status === 401 ? auth.origin : undefined,
    evidence: parsed.success || !said ? further.map((line) => line.trim()) : [`It said: ${said}`],
    fix:
      isGateway && further.length > 0
        ? "This answer is from kubecred's gateway. Follow its fix, above."
        : (known?.fix ?? fix),
  });
}

import { type IncomingMessage, type ServerResponse, STATUS_CODES } from 'node:http';
import type { ErrorCode } from '../core/codes/index.js';
import { formatOrigin, type KubecredError } from '../core/error.js';

const STATUSES: Partial<Record<ErrorCode, number>> = {
  'gateway-secret-invalid': 401,
  'gateway-request-invalid': 400,
  'gateway-impersonation-refused': 403,
  'policy-denied': 403,
  'policy-request-unclear': 403,
  'audit-unwritable': 503,
  'request-timeout': 504,
};

/** A failure to log in or to connect is a 502. */
export function statusOf({ code }: KubecredError): number {
  return STATUSES[code] ?? 502;
}

// On these paths client-go drops the message of a Status, and kubectl would say only "unknown". It does show a Warning.
const DISCOVERY = /^\/(?:api|apis|version|openapi\/v[23])\/?(?:\?|$)/;

function formatMessage({ message, code, origin, fix }: KubecredError, evidence: readonly string[]): string[] {
  const place = origin ? [`at ${formatOrigin(origin)}`] : [];
  return [`kubecred: ${message} [${code}]`, ...place, ...evidence, ...`fix: ${fix}`.split('\n')];
}

/** Answers with a Kubernetes Status in doctor's words. */
export function sendRefusal(request: IncomingMessage, response: ServerResponse, error: KubecredError): void {
  if (response.headersSent) return void response.destroy();
  const code = statusOf(error);
  const lines = formatMessage(error, error.evidence);
  const body = JSON.stringify({
    kind: 'Status',
    apiVersion: 'v1',
    metadata: {},
    status: 'Failure',
    message: lines.join('\n  '),
    reason: STATUS_CODES[code]?.replaceAll(' ', ''),
    details: { causes: [{ reason: error.code, message: error.message }] },
    code,
  });
  // Without the line about the next attempt, whose countdown would stop kubectl from folding repeats.
  const steady = error.details.retryIn === undefined ? lines : formatMessage(error, error.evidence.slice(0, -1));
  const warning = steady
    .map((line) => line.trim())
    .join(' | ')
    .replace(/[^ -~]/g, '?')
    .slice(0, 4000);
  response.writeHead(code, {
    'content-type': 'application/json',
    'content-length': Buffer.byteLength(body),
    'cache-control': 'no-store',
    ...(DISCOVERY.test(request.url ?? '') && { warning: `299 - ${JSON.stringify(warning)}` }),
  });
  response.end(body);
}

import { type IncomingMessage, type ServerResponse, STATUS_CODES } from 'node:http';
import type { ErrorCode } from '../core/codes/index.js';
import { formatDuration } from '../core/duration.js';
import { formatOrigin, type KubecredError } from '../core/error.js';
import { maskForReport } from '../core/redact.js';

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

/** The evidence of a plugin's failure has the PATH and its raw stderr, and the caller may be in a sandbox. */
function evidenceFor({ code, evidence, details }: KubecredError): string[] {
  const said = details.stderr?.split('\n').filter(Boolean) ?? [];
  if (code.startsWith('exec-')) return said.map((line) => `It said: ${maskForReport(line)}`);
  // The last line is then a countdown to the next attempt, which would stop kubectl from folding repeated warnings.
  return (details.retryIn === undefined ? evidence : evidence.slice(0, -1)).map(maskForReport);
}

function formatMessage({ message, code, origin, fix }: KubecredError, evidence: readonly string[]): string[] {
  const place = origin ? [`at ${formatOrigin(origin)}`] : [];
  return [`kubecred: ${message} [${code}]`, ...place, ...evidence, ...`fix: ${fix}`.split('\n')];
}

/** Answers with a Kubernetes Status in doctor's words. */
export function sendRefusal(request: IncomingMessage, response: ServerResponse, error: KubecredError): void {
  if (response.headersSent) return void response.destroy();
  const code = statusOf(error);
  const lines = formatMessage(error, evidenceFor(error));
  const { retryIn } = error.details;
  const retry = retryIn === undefined ? [] : [`The next login attempt is allowed in ${formatDuration(retryIn)}.`];
  const body = JSON.stringify({
    kind: 'Status',
    apiVersion: 'v1',
    metadata: {},
    status: 'Failure',
    message: [...lines, ...retry].join('\n  '),
    reason: STATUS_CODES[code]?.replaceAll(' ', ''),
    details: { causes: [{ reason: error.code, message: error.message }] },
    code,
  });
  const warning = lines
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

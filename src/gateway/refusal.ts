import { STATUS_CODES } from 'node:http';
import type { ErrorCode } from '../core/codes/index.js';
import { formatDuration } from '../core/duration.js';
import { formatOrigin, type KubecredError } from '../core/error.js';
import { maskForReport } from '../core/redact.js';
import type { Reply } from '../transport/exchange.js';
import { CONTROL_PATH, toProblem } from './control/protocol.js';
import { jsonReply } from './exchange.js';

/** The HTTP status with which the gateway reports each code. */
const STATUSES: Partial<Record<ErrorCode, number>> = {
  'gateway-secret-invalid': 401,
  // For a 403, `kubectl auth whoami` prints a guess of its own in place of the message.
  'gateway-credential-refused': 400,
  'client-certificate-expired': 401,
  'token-expired': 401,
  'gateway-request-invalid': 400,
  'gateway-impersonation-refused': 403,
  'policy-denied': 403,
  'approval-unavailable': 403,
  'approval-refused': 403,
  'guards-unreadable': 503,
  'policy-request-unclear': 403,
  'audit-unwritable': 503,
  'agent-kubeconfig-outdated': 409,
  'agent-changes-discarded': 409,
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

/** The value of a Warning header, which kubectl prints. */
export function formatWarning(text: string): string {
  return `299 - ${JSON.stringify(text.replace(/[^ -~]/g, '?').slice(0, 4000))}`;
}

/** A Kubernetes Status in doctor's words. A caller of the control API gets the error as data. */
export function refusalReply(url: string, error: KubecredError): Reply {
  if (url.includes(CONTROL_PATH)) return jsonReply(422, { ...toProblem(error), evidence: evidenceFor(error) });
  const code = statusOf(error);
  const lines = formatMessage(error, evidenceFor(error));
  const { retryIn } = error.details;
  const retry = retryIn === undefined ? [] : [`The next login attempt is allowed in ${formatDuration(retryIn)}.`];
  const status = {
    kind: 'Status',
    apiVersion: 'v1',
    metadata: {},
    status: 'Failure',
    message: [...lines, ...retry].join('\n  '),
    reason: STATUS_CODES[code]?.replaceAll(' ', ''),
    details: { causes: [{ reason: error.code, message: error.message }] },
    code,
  };
  const warning = formatWarning(lines.map((line) => line.trim()).join(' | '));
  return jsonReply(code, status, DISCOVERY.test(url) ? { warning } : {});
}

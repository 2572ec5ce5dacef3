import type { KubecredError } from '../../core/error.js';
import { redact } from '../../core/redact.js';
import { type RequestHead, type RequestInfo, splitTarget } from './request-info.js';

export interface AuditEvent {
  readonly request: RequestHead;
  readonly context: string;
  readonly receivedAt: Date;
  /** The server is given it too, so that the line can be joined with the server's own audit log. */
  readonly auditId: string;
  /** Absent if the request could not be classified. */
  readonly info?: RequestInfo;
  readonly allowed: boolean;
  readonly isDryRun?: boolean;
  readonly approval?: string;
  /** Absent in the line that is written before a write is forwarded. */
  readonly code?: number;
  /** Set if the gateway answered by itself. */
  readonly error?: KubecredError;
}

// Any other parameter may be a proxied service's own secret.
const LOGGED_PARAMETER =
  /^(?:watch|(?:field|label)Selector|limit|resourceVersion|dryRun|fieldManager|force|container|follow|previous|std(?:in|out|err)|tty|ports?)=/;
const SECRET_FLAG = /^--?[\w-]*(?:token|secret|password|passwd|key)$/i;
const MAX_TEXT = 8192;

/** Cut after masking, since half of a secret would not be recognised. */
function masked(text: string): string {
  const safe = redact(text).replace(/kubecred_[\w-]{20,}/g, '[secret]');
  return safe.length > MAX_TEXT ? `${safe.slice(0, MAX_TEXT)}...` : safe;
}

/** The arguments of an exec, with what looks like a secret masked. */
function commandOf(query: string): string[] {
  const words = new URLSearchParams(query).getAll('command');
  return words.map((word, index) => (SECRET_FLAG.test(words[index - 1] ?? '') ? '[secret]' : masked(word)));
}

function stageOf({ code, info }: AuditEvent): string {
  if (code === undefined) return 'RequestReceived';
  return code === 101 || (code === 200 && info?.verb === 'watch') ? 'ResponseStarted' : 'ResponseComplete';
}

/** One line of JSON with the fields of an audit.k8s.io/v1 Event, and `command` for an exec. */
export function formatAuditEvent(audited: AuditEvent): string {
  const { request, context, receivedAt, auditId, info, allowed, code, error } = audited;
  const { url, method, headersDistinct: headers } = request;
  const [path, query] = splitTarget(url);
  const kept = query.split('&').filter((parameter) => LOGGED_PARAMETER.test(parameter));
  const object = info && !('path' in info) ? info : undefined;
  const [username] = headers['impersonate-user'] ?? [];
  const [userAgent] = headers['user-agent'] ?? [];
  const uri = kept.length > 0 ? `${path}?${kept.join('&')}` : path;
  const requestURI = masked(uri);
  // Masking is the largest cost of a line, and the parts of a plain URI have been checked with it.
  const isPlain = requestURI === uri && !uri.includes('%');
  const part = (text: string): string | undefined => (isPlain ? text : masked(text)) || undefined;
  const event = {
    kind: 'Event',
    apiVersion: 'audit.k8s.io/v1',
    level: 'Metadata',
    auditID: auditId,
    stage: stageOf(audited),
    requestReceivedTimestamp: microTime(receivedAt),
    stageTimestamp: microTime(new Date()),
    verb: info?.verb ?? method.toLowerCase(),
    requestURI,
    objectRef: object && {
      resource: object.resource,
      subresource: part(object.subresource),
      namespace: part(object.namespace),
      name: (isPlain && path.includes(object.name) ? object.name : masked(object.name)) || undefined,
      apiGroup: object.group || undefined,
      apiVersion: object.version,
    },
    command: object?.subresource === 'exec' ? commandOf(query) : undefined,
    impersonatedUser: username && { username: masked(username), groups: headers['impersonate-group']?.map(masked) },
    userAgent: userAgent && masked(userAgent),
    responseStatus: code && { code, message: error && masked(error.message) },
    annotations: {
      'authorization.k8s.io/decision': allowed ? 'allow' : 'forbid',
      'kubecred/context': context,
      'kubecred/code': error?.code,
      'kubecred/dry-run': audited.isDryRun ? 'true' : undefined,
      'kubecred/approval': audited.approval,
    },
  };
  // JSON leaves these as they are, and a terminal would obey them.
  return JSON.stringify(event).replace(
    /[\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** Go's parser of an Event wants six decimals. */
function microTime(moment: Date): string {
  return moment.toISOString().replace('Z', '000Z');
}

import * as v from 'valibot';
import { parseJson } from '../../core/encoding.js';
import { ANONYMOUS } from '../evidence/username.js';

/** Failures of the API server's own connection to the kubelet, in the words of Go 1.8 to 1.24. The first match wins. */
const TRANSPORT = [
  [
    'tunnel',
    /No agent available|proxy error from \S+ while dialing|No SSH tunnels|ssh: rejected|proxyconnect |dial unix |tunnel (?:closed|disconnect)|failed to find Session/i,
  ],
  ['no-ip', /doesn't contain any IP SANs/],
  ['name-mismatch', /certificate is valid for |not valid for any names|legacy Common Name/],
  ['untrusted', /signed by unknown authority/],
  ['expired', /x509: certificate has expired or is not yet valid/],
  ['unusable', /x509: /],
  ['no-certificate', /remote error: (?:tls: )?internal error/],
  ['unauthorized', /remote error: (?:tls: )?(?:(?:bad|expired|unknown) certificate|certificate required)/],
  ['unresolved', /\blookup \S+(?: on \S+)?: /],
  ['refused', /connection refused|actively refused/],
  ['unreachable', /no route to host|(?:network|host) is (?:unreachable|down)|dial tcp.*(?:i\/o timeout|timed out)/],
  ['silent', /timeout|deadline exceeded/i],
] as const;

/** Marks an error as one of the call to a kubelet, and not of a webhook or of a proxy before the API server. */
const TO_KUBELET = /\/containerLogs\/|trying to reach|error dialing backend|^(?:dial tcp|lookup)\b|:10250\b/i;

/** What one answer shows, before any cause is looked for. */
export interface Symptom {
  readonly kind:
    | (typeof TRANSPORT)[number][0]
    | 'works'
    | 'unscheduled'
    | 'caller-forbidden'
    | 'caller-unauthorized'
    | 'untried'
    | 'anonymous'
    | 'forbidden'
    | 'review-failed'
    | 'no-address'
    | 'not-found'
    | 'node-missing'
    | 'pod-unknown'
    | 'debug-off'
    | 'other';
  /** Absent if nothing came back. */
  readonly status?: number;
  readonly said: string;
  /** Milliseconds, if nothing came back. */
  readonly waited?: number;
  /** The user as whom the kubelet identified the API server. */
  readonly user?: string;
}

const statusSchema = v.object({
  kind: v.literal('Status'),
  message: v.optional(v.string(), ''),
  details: v.nullish(v.object({ kind: v.optional(v.string()) })),
});

/** Reads the answer to a pod's `log`, or to `containerLogs` below a node's `proxy`. */
export function parseSymptom(status: number, body: string, pod?: string): Symptom {
  // The body of a success is the pod's own log.
  if (status >= 200 && status < 300) return { kind: status === 204 ? 'unscheduled' : 'works', status, said: '' };
  const parsed = v.safeParse(statusSchema, parseJson(body));
  const said = (parsed.success ? parsed.output.message : body).slice(0, 2000).replace(/\s+/g, ' ').trim();
  // The API server's own refusals are a Status about pods or nodes. A kubelet's are passed on bare, or as pods/log.
  const isRelayed = parsed.success ? parsed.output.details?.kind === 'pods/log' || said.includes(' pods/log ') : !pod;
  const [, verdict, user] = /(Forbidden|Authorization error) \(user=(.*?), verb=/.exec(said) ?? [];
  const seen = (kind: Symptom['kind']): Symptom => ({ kind, status, said, ...(user !== undefined && { user }) });

  if (verdict === 'Authorization error') return seen('review-failed');
  if (verdict) return seen(user === ANONYMOUS ? 'anonymous' : 'forbidden');
  // An API server of 1.6 or before refuses in plain text too, and so may a proxy before it.
  if (status === 403)
    return seen(isRelayed && (pod || said.startsWith('Forbidden')) ? 'forbidden' : 'caller-forbidden');
  if (status === 401) return seen(isRelayed ? 'unauthorized' : 'caller-unauthorized');
  if (isRelayed && (status === 405 || said.includes('Debug endpoints are disabled'))) return seen('debug-off');
  if (status === 404 && pod) {
    if (isRelayed || /^pod "\S+" does not exist/.test(said)) return seen('pod-unknown');
    // For a missing node the API server says `pods "NODE" not found`.
    const missing = /^(?:pods|nodes?) "(.*)" not found/.exec(said)?.[1];
    return seen(missing !== undefined && missing !== pod ? 'node-missing' : 'not-found');
  }
  // Through the proxy a pod that does not exist is asked for. To say so, the kubelet has let the API server in.
  if (status === 404)
    return seen(/^pod "\S+" does not exist/.test(said) ? 'works' : parsed.success ? 'not-found' : 'other');
  if (status === 400 && /^container "\S+" in pod "\S+" is /.test(said)) return seen('works');
  if (said.includes('does not have a host assigned')) return seen('unscheduled');
  if (said.includes('address not allowed')) return seen('untried');
  if (/no preferred addresses found|host IP unknown; known addresses/.test(said)) return seen('no-address');
  // The URL holds the names of the pod and its namespace, which may be any words.
  const error = said.replace(/https?:\/\/\S+/g, '');
  const transport = TO_KUBELET.test(said) ? TRANSPORT.find(([, wording]) => wording.test(error)) : undefined;
  if (transport) return seen(transport[0]);
  return seen(status === 504 ? 'silent' : 'other');
}

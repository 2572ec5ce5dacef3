import type { IncomingMessage } from 'node:http';
import { KubecredError } from '../core/error.js';
import { quote } from '../core/text.js';
import type { Impersonation } from '../kubeconfig/target.js';
import type { HeaderMap, Reply } from '../transport/exchange.js';
import { isInCluster, type Route } from '../transport/route.js';

const HOP_BY_HOP = /^(?:connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade)$/i;
const GATEWAY_HEADERS = /^(?:authorization|expect|host|kubecred-approved)$/;
// A WebSocket client may repeat its token as a subprotocol.
const BEARER_PROTOCOL = 'base64url.bearer.authorization.k8s.io.';
const MAX_DECODINGS = 4;

function invalidRequest(reason: string): KubecredError {
  return new KubecredError('gateway-request-invalid', `the request is not passed on: ${reason}`, {
    fix: 'Use the gateway as the server of a kubeconfig, not as a proxy, and ask for a plain path such as /api/v1/pods.',
  });
}

/** Whether any server on the way, however often it decodes, could find a ".." segment in this path. */
export function hasParentSegment(path: string): boolean {
  let decoded = path;
  for (let round = 0; round < MAX_DECODINGS; round++) {
    const next = decoded.replace(/%([\da-f]{2})/gi, (_, hex: string) => String.fromCharCode(parseInt(hex, 16)));
    if (next === decoded) return /[/\\]\.\.(?:[/\\;#?]|$)/.test(decoded);
    decoded = next;
  }
  return true;
}

/** The path to send, byte for byte as it came. One address may hold many clusters, so it must stay below the prefix. */
export function upstreamPath({ prefix }: Pick<Route, 'prefix'>, method: string, target: string): string {
  if (/^TRAC[EK]$/.test(method)) throw invalidRequest('the answer to TRACE would hold the credential');
  if (!/^\/(?![/\\])/.test(target)) throw invalidRequest('its target is not a path');
  if (hasParentSegment(target.replace(/\?.*/s, ''))) throw invalidRequest('its path holds ".."');
  return prefix + target;
}

function impersonationError({ user }: Impersonation): KubecredError {
  const summary = `this context already impersonates ${quote(user)}, so a request cannot impersonate another`;
  return new KubecredError('gateway-impersonation-refused', summary, {
    fix: 'Leave out --as, --as-group and --as-uid, or use a context that does not impersonate.',
  });
}

/** The caller's headers without its secret. Repeats stay apart, as Impersonate-Group needs. */
export function upstreamHeaders(
  request: Pick<IncomingMessage, 'headersDistinct'>,
  impersonation: Impersonation | undefined,
): HeaderMap {
  const given = request.headersDistinct;
  const listOf = (name: string): string[] => (given[name] ?? []).flatMap((value) => value.split(/\s*,\s*/));
  const ownHop = listOf('connection').map((name) => name.toLowerCase());
  const headers: Record<string, string | string[]> = Object.create(null);
  for (const [name, values = []] of Object.entries(given)) {
    const impersonates = name.startsWith('impersonate-');
    if (impersonates && impersonation) throw impersonationError(impersonation);
    if (HOP_BY_HOP.test(name) || GATEWAY_HEADERS.test(name) || (ownHop.includes(name) && !impersonates)) continue;
    const kept =
      name === 'sec-websocket-protocol' && values.some((value) => value.includes(BEARER_PROTOCOL))
        ? listOf(name).filter((protocol) => !protocol.includes(BEARER_PROTOCOL))
        : values;
    if (kept.length > 0) headers[name] = kept.length === 1 ? (kept[0] ?? '') : kept;
  }
  return headers;
}

/** A redirect within the cluster has to lead back through the gateway. */
function localLocation(route: Route, location: string): string {
  const url = /^(?:https?:|\/)/i.test(location) ? URL.parse(location, route.origin) : null;
  if (!url || !isInCluster(route, url)) return location;
  return url.pathname.slice(route.prefix.length).replace(/^\/*/, '/') + url.search + url.hash;
}

/** Names and values in turn, as the server sent them. */
export function replyHeaders({ rawHeaders }: Pick<Reply, 'rawHeaders'>, route: Route): string[] {
  const headers: string[] = [];
  for (let index = 0; index < rawHeaders.length; index += 2) {
    const [name = '', value = ''] = [rawHeaders[index], rawHeaders[index + 1]];
    if (!HOP_BY_HOP.test(name)) headers.push(name, /^location$/i.test(name) ? localLocation(route, value) : value);
  }
  return headers;
}

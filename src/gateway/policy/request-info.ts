// Reads a request as k8s.io/apiserver/pkg/endpoints/request/requestinfo.go does. Where that code and the server's
// router, or a proxy on the way, could read it differently, the request is refused.
import type { IncomingMessage } from 'node:http';
import { KubecredError } from '../../core/error.js';
import { quote } from '../../core/text.js';
import type { ResourceAccess, UrlAccess } from '../../kube/rbac.js';
import { hasParentSegment } from '../translate.js';

export type RequestHead = Pick<IncomingMessage, 'headers' | 'headersDistinct'> & { method: string; url: string };

export type RequestInfo = UrlAccess | (ResourceAccess & { readonly version: string });

const VERBS: ReadonlyMap<string, string> = new Map([
  ['GET', 'get'],
  ['HEAD', 'get'],
  ['POST', 'create'],
  ['PUT', 'update'],
  ['PATCH', 'patch'],
  ['DELETE', 'delete'],
]);
const API_NAME = /^[a-z\d][a-z\d.-]*$/;
const UNCLEAR_SEGMENT = /^\.?$|[/\\%?#;\p{Cc}]/u;
// Roles, bindings and some other kinds may have any name without "/" or "%".
const UNCLEAR_NAME = /^\.?$|^[\\?#;]|[/%\p{Cc}]/u;

// The common forms of a label selector. The server accepts all of these, and a few more.
const WORD = '[A-Za-z\\d](?:[\\w.-]{0,61}[A-Za-z\\d])?';
const DNS_LABEL = '[a-z\\d](?:[a-z\\d-]{0,48}[a-z\\d])?';
const KEY = `(?:${DNS_LABEL}(?:\\.${DNS_LABEL}){0,4}/)?${WORD}`;
const REQUIREMENT = `(?:!${KEY}|${KEY}(?:(?:==?|!=)(?:${WORD})?| (?:not)?in \\(${WORD}(?:, ?${WORD})*\\))?)`;
const LABEL_SELECTOR = new RegExp(`^(?:${REQUIREMENT}(?:, ?${REQUIREMENT})*)?$`);
const MAX_SELECTOR_LENGTH = 4096;

export function unclearError(reason: string): KubecredError {
  return new KubecredError('policy-request-unclear', `the request cannot be classified: ${reason}`, {
    fix: 'Send it in the form that kubectl uses. No rule can allow a request that the server could read differently.',
  });
}

function decode(text: string): string {
  try {
    return text.includes('%') ? decodeURIComponent(text) : text;
  } catch {
    throw unclearError('it has a percent escape that is not valid UTF-8');
  }
}

function parseSegment(raw: string, unclear = UNCLEAR_SEGMENT): string {
  const segment = decode(raw);
  if (unclear.test(segment)) throw unclearError(`its path has the segment ${quote(raw)}`);
  return segment;
}

/** The server takes the name from a field selector only if all the other list options are valid. */
function selectedName(option: (key: string) => string | undefined): string {
  const selector = option('fieldSelector') ?? '';
  if (!selector.includes('metadata.name')) return '';
  if (selector.includes('\\')) throw unclearError('its field selector has a backslash');
  const terms = selector.split(',').filter(Boolean);
  if (!terms.every((term) => /^[^=]*==?[^=]*$/.test(term))) throw unclearError('its field selector is not valid');
  const [name = '', ...others] = terms.flatMap((term) => /^metadata\.name==?(.*)$/s.exec(term)?.[1] ?? []);
  if (others.length > 0) throw unclearError('its field selector has two names');
  if (/^\.{0,2}$|[/%]/.test(name)) return '';
  for (const key of ['limit', 'timeoutSeconds']) {
    if (!/^\d{1,18}$/.test(option(key) ?? '0')) throw unclearError(`its ${key} is not a number`);
  }
  const labels = option('labelSelector') ?? '';
  if (labels.length <= MAX_SELECTOR_LENGTH && LABEL_SELECTOR.test(labels)) return name;
  throw unclearError('it selects by name, and its label selector has an unusual form');
}

function parseListOptions(query: string): Pick<ResourceAccess, 'verb' | 'name'> {
  // Go drops a parameter with a semicolon or a bad escape. Older versions split at the semicolon.
  if (query.includes(';')) throw unclearError('its query has a semicolon');
  decode(query);
  const parameters = new URLSearchParams(`&${query}`);
  const option = (key: string): string | undefined => {
    const [value, ...others] = parameters.getAll(key);
    if (others.length > 0) throw unclearError(`its query repeats ${key}`);
    return value;
  };
  const watch = option('watch') ?? 'false';
  // Go folds the case of some letters outside ASCII into "false".
  if (/[^ -~]/.test(watch)) throw unclearError('its watch parameter is not ASCII');
  return { verb: /^(?:false|0)$/i.test(watch) ? 'list' : 'watch', name: selectedName(option) };
}

function parseResourceRequest(method: string, segments: readonly string[], query: string): RequestInfo {
  let at = 0;
  const peek = (unclear?: RegExp): string => (at < segments.length ? parseSegment(segments[at] ?? '', unclear) : '');
  const next = (unclear?: RegExp): string => {
    const segment = peek(unclear);
    at++;
    return segment;
  };
  const group = next() === 'apis' ? next() : '';
  const version = next();
  const prefix = /^(?:watch|proxy)$/.test(peek()) ? next() : '';
  if (prefix === 'proxy') throw unclearError('API servers do not serve the /proxy/ prefix');
  if (prefix && method !== 'GET') throw unclearError(`it uses ${method} on a /watch/ path`);

  // A proxy may cut a path at such a character, or read a backslash as a slash. In the core group, that must not
  // change the subresource, which could then be exec.
  const nextName = (): string => {
    const isHarmless = group !== '' || (at === segments.length - 1 && !/\\|%5c/i.test(segments[at] ?? ''));
    return next(isHarmless ? UNCLEAR_NAME : UNCLEAR_SEGMENT);
  };

  let resource = next();
  let name = resource === 'namespaces' ? next() : nextName();
  const namespace = resource === 'namespaces' ? name : '';
  if (namespace && !/^(?:status|finalize|)$/.test(peek())) [resource, name] = [next(), nextName()];
  const subresource = next();
  // What follows "proxy" belongs to the pod, the service or the node.
  if (subresource !== 'proxy') while (next());
  // An aggregated API names its resources freely: each external metric is one. In a learnt rule, a star would be all.
  const parts = group
    ? [group, version, ...(resource && !resource.includes('*') ? [] : [resource])]
    : [version, resource];
  const invalid = parts.find((part) => !API_NAME.test(part));
  if (invalid !== undefined) throw unclearError(`${quote(invalid)} is not an API group, version or resource`);

  const verb = prefix || VERBS.get(method);
  if (!verb) throw unclearError(`the method ${method} has no verb`);
  const info = { verb, group, version, resource, subresource, name, namespace };
  if (name) return info;
  if (verb === 'get') return { ...info, ...parseListOptions(query) };
  return verb === 'delete' ? { ...info, verb: 'deletecollection' } : info;
}

export function splitTarget(target: string): [path: string, query: string] {
  const mark = target.indexOf('?');
  return mark < 0 ? [target, ''] : [target.slice(0, mark), target.slice(mark + 1)];
}

/** What the API server would ask its authorizer about this request line. */
export function parseRequestInfo(method: string, target: string): RequestInfo {
  if (!target.startsWith('/') || /[^!-~]|#/.test(target)) throw unclearError('its target is not a plain path');
  const [path, query] = splitTarget(target);
  if (/%(?![\da-f]{2})/i.test(path)) throw unclearError('its path has a "%" that starts no escape');
  if (hasParentSegment(path)) throw unclearError('its path has a ".." segment');
  const segments = path.slice(1).split('/');
  if (segments.at(-1) === '') segments.pop();
  const root = segments[0] && parseSegment(segments[0]);
  if ((root === 'api' && segments.length > 2) || (root === 'apis' && segments.length > 3)) {
    return parseResourceRequest(method, segments, query);
  }
  // In a learnt rule, a star would be a wildcard.
  if (
    segments
      .map((segment) => parseSegment(segment))
      .join()
      .includes('*')
  )
    throw unclearError('its path has a "*"');
  if (!VERBS.has(method) && method !== 'OPTIONS') throw unclearError(`the method ${method} has no verb`);
  return { verb: method.toLowerCase(), path: decode(path) };
}

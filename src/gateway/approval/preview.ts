// What a held request would do, as the server tells it. Nothing here changes anything.
import { isMapping, parseJson } from '../../core/encoding.js';
import { shellCommand } from '../../core/shell-command.js';
import { keyOf } from '../../credentials/method.js';
import type { ResourceAccess } from '../../kube/rbac.js';
import { type Exchange, PLAIN_JSON, readReply } from '../exchange.js';
import { isDryRun, takesDryRun } from '../policy/body.js';
import { isWrite, STREAMS } from '../policy/needs.js';
import { type RequestInfo, splitTarget } from '../policy/request-info.js';
import { upstreamHeaders, upstreamPath } from '../translate.js';
import { diffObjects, type ObjectFields, formatObject, maskSecret } from './diff.js';
import { vouchFor } from './voucher.js';
import type { Preview } from './protocol.js';

type ObjectInfo = ResourceAccess & { readonly version: string };

interface Answer {
  readonly status: number;
  /** Only for a success. */
  readonly object?: ObjectFields;
  readonly problem: string;
}

export interface Previewed {
  readonly preview: Preview;
  /** Whether the object is still the one that was shown. */
  readonly isCurrent: () => Promise<boolean>;
}

const ALWAYS = async (): Promise<boolean> => true;

function isSecret({ group, resource }: ObjectInfo): boolean {
  return group === '' && resource === 'secrets';
}

/** As the caller, with any impersonation of its own. */
async function send(exchange: Exchange, info: ObjectInfo, method: string, url: string, body?: Buffer): Promise<Answer> {
  const { session } = exchange.upstream();
  const own = Object.entries(upstreamHeaders(exchange.request, session.target.auth.impersonation));
  const kept = own.filter(
    ([name]) => name.startsWith('impersonate-') || name === 'user-agent' || (body && name.startsWith('content-')),
  );
  const headers = { ...Object.fromEntries(kept), ...PLAIN_JSON, ...vouchFor(exchange, method, url) };
  const path = upstreamPath(session.route, method, url);
  const { bytes, reply } = await readReply(
    await session.send({ method, path, headers, body, signal: exchange.signal }),
  );
  reply.body.destroy();
  const value = parseJson(bytes?.toString() ?? '');
  const fields = isMapping(value) ? value : {};
  // A message about a Secret can quote it.
  const said = isSecret(info) ? fields.reason : fields.message;
  const problem = `${reply.status}${typeof said === 'string' ? `: ${said}` : ''}`;
  return { status: reply.status, object: reply.status < 300 && isMapping(value) ? value : undefined, problem };
}

/** A controller's report of status is no change that a person needs to see again. */
function stateOf({ status, object }: Answer, { subresource }: ObjectInfo): string {
  const essence = ({ metadata, status: reported, ...rest }: ObjectFields): unknown => {
    const { resourceVersion: _version, managedFields: _fields, ...kept } = isMapping(metadata) ? metadata : {};
    return [rest, kept, subresource === 'status' && reported];
  };
  return keyOf(
    status,
    object && (Array.isArray(object.items) ? object.items.filter(isMapping).map(essence) : essence(object)),
  );
}

/** An extension API server may ignore a dry run. */
async function isAggregated(exchange: Exchange, info: ObjectInfo): Promise<boolean> {
  if (!info.group.includes('.')) return false;
  const url = `/apis/apiregistration.k8s.io/v1/apiservices/${info.version}.${info.group}`;
  const spec = (await send(exchange, info, 'GET', url)).object?.spec;
  return isMapping(spec) && isMapping(spec.service);
}

function showBody(heading: string, body: Buffer | undefined, info?: ObjectInfo): Preview {
  if (!body?.length) return { heading, lines: [] };
  const isText = !body.includes(0);
  if (!isText || (info && isSecret(info)))
    return { heading: `${heading} Its body of ${body.length} bytes is not shown.`, lines: [] };
  const value = parseJson(body.toString());
  return {
    heading: `${heading} Its body is:`,
    lines: isMapping(value) ? formatObject(value) : body.toString().split('\n'),
  };
}

function showStream({ request }: Exchange, { subresource }: ObjectInfo): Preview {
  const query = new URLSearchParams(splitTarget(request.url)[1]);
  const input = /^(?:true|1)$/i.test(query.get('stdin') ?? '') ? ' What it is then given as input is not shown.' : '';
  if (subresource !== 'exec') return { heading: `It opens a stream to the pod.${input}`, lines: [] };
  return { heading: `It runs this command.${input}`, lines: [shellCommand(...query.getAll('command'))] };
}

function showRemoval(live: Answer, info: ObjectInfo): Preview {
  const { object } = live;
  if (!object) return { heading: `The object cannot be read (${live.problem}).`, lines: [] };
  if (!Array.isArray(object.items)) {
    const lines = formatObject(isSecret(info) ? maskSecret(object) : object).map((line) => `-${line}`);
    return { heading: 'It removes this object:', lines, isDiff: true };
  }
  const names = object.items
    .filter(isMapping)
    .map(({ metadata }) => `-${isMapping(metadata) ? String(metadata.name) : ''}`);
  return { heading: `It removes ${names.length} objects:`, lines: names, isDiff: true };
}

async function showWrite(
  exchange: Exchange,
  info: ObjectInfo,
  live: Answer | undefined,
  body: Buffer | undefined,
): Promise<Preview> {
  if (await isAggregated(exchange, info))
    return showBody('An extension API server takes it, so it was not tried.', body, info);
  const [path, query] = splitTarget(exchange.request.url);
  const tried = await send(exchange, info, exchange.request.method, `${path}?dryRun=All${query && `&${query}`}`, body);
  if (!tried.object) return showBody(`The server refuses a dry run of it (${tried.problem}).`, body, info);
  const [before, after] = isSecret(info)
    ? [maskSecret(live?.object, tried.object, 'before'), maskSecret(tried.object, live?.object, 'after')]
    : [live?.object, tried.object];
  const lines = diffObjects(before, after);
  if (lines.length === 0) return { heading: "The server's dry run changes nothing.", lines };
  const isUnread = live && !live.object && live.status !== 404;
  const heading = isUnread
    ? `The object cannot be read (${live.problem}). After the server's dry run it is:`
    : "The server's dry run gives:";
  return { heading, lines, isDiff: true };
}

export async function previewRequest(
  exchange: Exchange,
  info: RequestInfo,
  body: Buffer | undefined,
): Promise<Previewed> {
  if ('path' in info) return { preview: showBody('It is no request for an object.', body), isCurrent: ALWAYS };
  if (STREAMS.test(info.subresource)) return { preview: showStream(exchange, info), isCurrent: ALWAYS };
  if (!isWrite(info))
    return {
      preview: { heading: isSecret(info) ? 'It reads the values of Secrets.' : '', lines: [] },
      isCurrent: ALWAYS,
    };
  const removes = info.verb.startsWith('delete') && !info.subresource;
  const evicts = info.subresource === 'eviction';
  if (!removes && !evicts && !takesDryRun(info)) {
    const heading =
      info.subresource === 'token'
        ? 'It gives the program a token, which works without kubecred.'
        : 'It has no dry run.';
    return { preview: showBody(heading, body, info), isCurrent: ALWAYS };
  }
  const [path, query] = splitTarget(exchange.request.url);
  const selectors = info.name
    ? []
    : query.split('&').filter((parameter) => /^(?:label|field)Selector=/.test(parameter));
  const url =
    (evicts ? path.replace(/\/eviction\/?$/, '') : path) + (selectors.length > 0 ? `?${selectors.join('&')}` : '');
  const read = (): Promise<Answer> => send(exchange, info, 'GET', url);
  const live = info.verb === 'create' && !evicts ? undefined : await read();
  const shown = live && (removes || evicts) ? showRemoval(live, info) : await showWrite(exchange, info, live, body);
  const note = isDryRun(exchange.request, body) ? 'The request is itself a dry run. ' : '';
  return {
    preview: { ...shown, heading: note + shown.heading },
    isCurrent: async () => !live || stateOf(await read(), info) === stateOf(live, info),
  };
}

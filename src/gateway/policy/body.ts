// The few facts that the gateway needs of a body, which is JSON or Kubernetes' protobuf. They are only shown and
// recorded: no request is allowed because of one.
import { isMapping, parseJson } from '../../core/encoding.js';
import { type RequestInfo, splitTarget } from './request-info.js';

/** A field by its JSON name and its protobuf number, from k8s.io/apimachinery's and k8s.io/api's generated.proto. */
type Field = readonly [name: string, number: number];

const MAGIC = 'k8s\0';
// runtime.Unknown holds the object in this field.
const RAW = 2;
const [VARINT, LENGTH_DELIMITED] = [0, 2];

/** The last value of a string or message field, as https://protobuf.dev/programming-guides/encoding/ lays it out. */
function protobufField(message: Buffer | undefined, number: number): Buffer | undefined {
  let [at, found]: [number, Buffer | undefined] = [0, undefined];
  const varint = (): number => {
    let value = 0;
    for (let factor = 1; ; factor *= 128) {
      const byte = message?.[at++] ?? 0;
      value += (byte & 127) * factor;
      if (byte < 128) return value;
    }
  };
  while (message && at < message.length) {
    const tag = varint();
    if (tag % 8 !== VARINT && tag % 8 !== LENGTH_DELIMITED) return undefined;
    const length = varint();
    if (tag % 8 === VARINT) continue;
    if (Math.floor(tag / 8) === number) found = message.subarray(at, at + length);
    at += length;
  }
  return found;
}

/** Empty if there is none, or if the body is a stream. Of a list, it is the last item. */
function readText(body: unknown, ...fields: readonly Field[]): string {
  if (!Buffer.isBuffer(body)) return '';
  if (body.toString('latin1', 0, MAGIC.length) === MAGIC) {
    const object = protobufField(body.subarray(MAGIC.length), RAW);
    return fields.reduce((message, [, number]) => protobufField(message, number), object)?.toString() ?? '';
  }
  const value = fields.reduce((json, [name]) => (isMapping(json) ? json[name] : undefined), parseJson(body.toString()));
  const last: unknown = Array.isArray(value) ? value.at(-1) : value;
  return typeof last === 'string' ? last : '';
}

export function readObjectName(body: unknown): string {
  return readText(body, ['metadata', 1], ['name', 1]);
}

/** Of a SelfSubjectRulesReview. */
export function readReviewNamespace(body: unknown): string {
  return readText(body, ['spec', 2], ['namespace', 1]);
}

/** A dry run of a token request gives a working token, and one of a DELETE can be undone by its body. */
export function takesDryRun(info: RequestInfo): boolean {
  const isObject =
    !('path' in info) && /^(?:|status|scale|ephemeralcontainers|resize|approval|finalize)$/.test(info.subresource);
  return isObject && /^(?:create|update|patch)$/.test(info.verb);
}

/** With a body, a DELETE takes its options from there alone: k8s.io/apiserver, pkg/endpoints/handlers/delete.go. */
export function isDryRun({ method, url }: { method: string; url: string }, body: unknown): boolean {
  const hasBody = Buffer.isBuffer(body) ? body.length > 0 : body !== undefined;
  if (method === 'DELETE' && hasBody) return readText(body, ['dryRun', 5]) === 'All';
  const [path, query] = splitTarget(url);
  // Go drops a parameter that holds a semicolon. A stream and a proxy know nothing of dry runs.
  const isHonoured = !query.includes(';') && !/\/(?:exec|attach|portforward|proxy)(?:\/|$)/.test(path);
  return isHonoured && query.split('&').includes('dryRun=All');
}

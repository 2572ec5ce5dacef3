// A link's status, which `link list` prints and the Link holds. It has no credential.
import { isDeepStrictEqual } from 'node:util';
import * as v from 'valibot';
import { formatTime } from '../core/duration.js';
import { ignoring } from '../core/error.js';
import { callApi } from '../kube/api.js';
import { type Cluster, MERGE_PATCH, objectPath } from '../kube/objects.js';
import type { KubeObject } from '../kube/watch.js';
import type { LinkState } from './reconcile.js';
import { isRecord } from './record.js';
import { resourceRef } from './resource/format.js';
import { allRightsOf, boundRoleSchema } from './spec.js';

const text = v.optional(v.string());

const fields = {
  code: text,
  fix: text,
  server: text,
  renewer: text,
  renewerExpiresAt: text,
  /** The earliest among the consumers, like `renewAt`. */
  expiresAt: text,
  renewAt: text,
  /** What may stop a consumer although its token works, and what could not be checked. */
  warnings: v.optional(v.array(v.string())),
};

const targetsSchema = v.array(
  v.object({
    consumer: v.string(),
    namespace: v.string(),
    name: v.string(),
    expiresAt: text,
    renewAt: text,
    /** Absent if they are not known. */
    rights: v.optional(v.array(boundRoleSchema)),
  }),
);

const reportSchema = v.object({
  name: v.string(),
  health: v.picklist(['healthy', 'failing', 'revoked', 'invalid']),
  reason: text,
  ...fields,
  targets: targetsSchema,
});

const observedGeneration = v.optional(v.pipe(v.number(), v.integer()));
const condition = { reason: text, message: text, observedGeneration, lastTransitionTime: text };

export const linkStatusSchema = v.object({
  observedGeneration,
  conditions: v.optional(v.array(v.object({ type: v.string(), status: v.string(), ...condition }))),
  ...fields,
  targets: v.optional(targetsSchema),
});

/** What `link list -o json` prints. */
export const listingSchema = v.object({ version: v.literal(1), links: v.array(reportSchema) });

export type Listing = v.InferOutput<typeof listingSchema>;
export type LinkReport = v.InferOutput<typeof reportSchema>;

const INVALID = ['link-invalid', 'link-version-unknown'];
const REVOKED = [
  'link-renewer-rejected',
  'link-renewer-forbidden',
  'link-account-gone',
  'link-handle-gone',
  'link-binding-gone',
];

export function healthOf(code: string | undefined): LinkReport['health'] {
  if (!code) return 'healthy';
  return INVALID.includes(code) ? 'invalid' : REVOKED.includes(code) ? 'revoked' : 'failing';
}

function earliest(...times: readonly (number | undefined)[]): string | undefined {
  const time = Math.min(...times.map((candidate) => candidate ?? Infinity));
  return time === Infinity ? undefined : formatTime(time);
}

export function reportOf({ source, link, consumers, renewer, problem, unchecked = [] }: LinkState): LinkReport {
  const warnings = [...consumers.flatMap((consumer) => consumer.warnings ?? []), ...unchecked];
  return {
    name: source.name,
    health: healthOf(problem?.code),
    code: problem?.code,
    reason: problem?.message,
    fix: problem?.fix,
    server: link?.server,
    renewer: link?.mode,
    renewerExpiresAt: earliest(renewer?.expiresAt),
    expiresAt: earliest(...consumers.map(({ schedule }) => schedule?.expiresAt)),
    renewAt: earliest(...consumers.map(({ schedule }) => schedule?.renewAt)),
    warnings: warnings.length > 0 ? warnings : undefined,
    targets: consumers.map((consumer) => ({
      consumer: consumer.for,
      namespace: consumer.namespace,
      name: consumer.name,
      expiresAt: earliest(consumer.schedule?.expiresAt),
      renewAt: earliest(consumer.schedule?.renewAt),
      // A federated Link only asks for its rights, whereas a record says what was granted.
      rights: consumer.granted ?? (isRecord(link) ? allRightsOf(consumer) : undefined),
    })),
  };
}

export function parseStatus({ status }: KubeObject): v.InferOutput<typeof linkStatusSchema> {
  return v.is(linkStatusSchema, status) ? status : {};
}

/** `link-handle-gone` is `HandleGone`. */
function reasonOf(code: string): string {
  return code.replace(/^link-/, '').replace(/(?:^|-)(\w)/g, (_, first: string) => first.toUpperCase());
}

function statusOf(state: LinkState, resource: KubeObject, now: number): Record<string, unknown> {
  const { name: _name, health: _health, reason, ...report } = reportOf(state);
  const status = report.code ? 'False' : 'True';
  const [before] = parseStatus(resource).conditions ?? [];
  const generation = state.source.resource?.metadata.generation;
  const lacksRights = state.consumers.some(({ warnings }) => warnings);
  const ready = {
    type: 'Ready',
    status,
    reason: report.code ? reasonOf(report.code) : lacksRights ? 'RightsInsufficient' : 'TokensAccepted',
    message: reason ?? report.warnings?.join('. ') ?? "The remote accepts each consumer's token",
    observedGeneration: generation,
    lastTransitionTime: before?.status === status ? before.lastTransitionTime : formatTime(now),
  };
  return { observedGeneration: generation, conditions: [ready], ...report };
}

export function showsState(resource: KubeObject, state: LinkState): boolean {
  return isDeepStrictEqual(resource.status, JSON.parse(JSON.stringify(statusOf(state, resource, 0))));
}

/** Writes only if there is a Link, and it says something else. `resource` is its latest known version. */
export async function saveStatus(
  { session, signal }: Cluster,
  state: LinkState,
  resource = state.source.resource,
): Promise<void> {
  if (!resource || showsState(resource, state)) return;
  const entries = Object.entries(statusOf(state, resource, session.host.clock.now()));
  // In a merge patch, null removes a field.
  const body = { status: Object.fromEntries(entries.map(([key, value]) => [key, value ?? null])) };
  const path = `${objectPath(resourceRef(state.source))}/status`;
  const call = { method: 'PATCH', path, headers: MERGE_PATCH, body, signal, timeout: 10_000 };
  await callApi(session, call, v.object({})).catch(ignoring('not-found'));
}

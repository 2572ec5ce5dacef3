// The status of a Link resource.
import { isDeepStrictEqual } from 'node:util';
import * as v from 'valibot';
import { formatTime } from '../core/duration.js';
import { ignoring } from '../core/error.js';
import { callApi } from '../kube/api.js';
import { objectPath } from '../kube/objects.js';
import type { KubeObject } from '../kube/watch.js';
import type { LinkState } from './reconcile.js';
import { reportOf } from './report.js';
import { resourceRef } from './resource.js';
import type { Access } from './secrets.js';

const statusSchema = v.object({
  conditions: v.tuple([v.object({ status: v.string(), lastTransitionTime: v.string() })]),
});

/** `link-handle-gone` is `HandleGone`. */
function reasonOf(code: string): string {
  return code.replace(/^link-/, '').replace(/(?:^|-)(\w)/g, (_, first: string) => first.toUpperCase());
}

function statusOf(state: LinkState, resource: KubeObject, now: number): Record<string, unknown> {
  const { code, reason, fix, expiresAt, renewAt, warnings } = reportOf(state);
  const status = code ? 'False' : 'True';
  const [before] = v.is(statusSchema, resource.status) ? resource.status.conditions : [];
  const observedGeneration = state.source.resource?.metadata.generation;
  const ready = {
    type: 'Ready',
    status,
    reason: code ? reasonOf(code) : warnings ? 'RightsInsufficient' : 'TokensAccepted',
    message: reason ?? warnings?.join('. ') ?? "The remote accepts each consumer's token",
    observedGeneration,
    lastTransitionTime: before?.status === status ? before.lastTransitionTime : formatTime(now),
  };
  return { observedGeneration, conditions: [ready], expiresAt, renewAt, code, fix, warnings };
}

export function showsState(resource: KubeObject, state: LinkState): boolean {
  return isDeepStrictEqual(resource.status, JSON.parse(JSON.stringify(statusOf(state, resource, 0))));
}

/** Writes only if there is a Link, and it says something else. `resource` is its latest known version. */
export async function saveConditions(
  { session, signal }: Access,
  state: LinkState,
  resource = state.source.resource,
): Promise<void> {
  if (!resource || showsState(resource, state)) return;
  const fields = Object.entries(statusOf(state, resource, session.host.clock.now()));
  // In a merge patch, null removes a field.
  const body = { status: Object.fromEntries(fields.map(([key, value]) => [key, value ?? null])) };
  const headers = { 'content-type': 'application/merge-patch+json' };
  const path = `${objectPath(resourceRef(state.source))}/status`;
  await callApi(session, { method: 'PATCH', path, headers, body, signal, timeout: 10_000 }, v.object({})).catch(
    ignoring('not-found'),
  );
}

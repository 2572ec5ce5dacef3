import * as v from 'valibot';
import { callApi } from '../../kube/api.js';
import type { Session } from '../../client/session.js';
import { hasCode, ignoring } from '../../core/error.js';
import { collectionPath, objectPath } from '../../kube/objects.js';
import { planMetadata } from '../../kube/manifests.js';
import { CONTROLLER } from '../names.js';

const leaseSchema = v.looseObject({
  metadata: v.looseObject({ resourceVersion: v.string() }),
  spec: v.optional(
    v.looseObject({
      holderIdentity: v.optional(v.string()),
      leaseDurationSeconds: v.optional(v.number()),
      leaseTransitions: v.optional(v.number()),
    }),
    {},
  ),
});

type StoredLease = v.InferOutput<typeof leaseSchema>;

export interface Lease {
  /** Takes or renews the Lease. False if another holds it. */
  claim(signal: AbortSignal): Promise<boolean>;
  /** Lets another take over at once. */
  release(signal: AbortSignal): Promise<void>;
}

/** The API server insists on six digits after the point. */
function microTime(ms: number): string {
  return new Date(ms).toISOString().replace('Z', '000Z');
}

export function createLease(session: Session, namespace: string, identity: string, durationMs: number): Lease {
  const ref = { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', metadata: planMetadata(CONTROLLER, namespace) };
  let observed = { spec: '', at: 0 };

  const load = (signal: AbortSignal): Promise<StoredLease | undefined> =>
    callApi(session, { path: objectPath(ref), signal }, leaseSchema).catch(ignoring('not-found'));

  /** False if another wrote first. */
  const save = (found: StoredLease | undefined, spec: object, signal: AbortSignal): Promise<boolean> => {
    const body = { ...(found ?? ref), spec: { ...found?.spec, ...spec } };
    const where = found ? { method: 'PUT', path: objectPath(ref) } : { path: collectionPath(ref) };
    return callApi(session, { ...where, body, signal }, leaseSchema).then(
      () => true,
      (error: unknown) => (hasCode(error, 'conflict') ? false : Promise.reject(error)),
    );
  };

  // As in client-go, a Lease has expired once it has been seen unchanged for its duration. No two clocks are compared.
  const isHeldByAnother = ({ spec }: StoredLease): boolean => {
    const text = JSON.stringify(spec);
    if (text !== observed.spec) observed = { spec: text, at: performance.now() };
    if (!spec.holderIdentity || spec.holderIdentity === identity) return false;
    return performance.now() < observed.at + (spec.leaseDurationSeconds ?? 0) * 1000;
  };

  return {
    async claim(signal) {
      const found = await load(signal);
      if (found && isHeldByAnother(found)) return false;
      const now = microTime(session.host.clock.now());
      const acquired = found?.spec.holderIdentity !== identity && {
        acquireTime: now,
        leaseTransitions: (found?.spec.leaseTransitions ?? -1) + 1,
      };
      const spec = { holderIdentity: identity, leaseDurationSeconds: Math.ceil(durationMs / 1000), renewTime: now };
      return save(found, { ...spec, ...acquired }, signal);
    },
    async release(signal) {
      // A claim that was cut short can still arrive between the read and the write.
      for (let found = await load(signal); found?.spec.holderIdentity === identity; found = await load(signal)) {
        if (await save(found, { holderIdentity: '' }, signal)) return;
      }
    },
  };
}

// The controller's three kinds of watch: records, Links, and each consumer's Secret by name.
import { type KubecredError, toKubecredError } from '../../core/error.js';
import { createSteadyTime } from '../../core/host.js';
import { onAbort, sleep } from '../../core/wait.js';
import { apiPath } from '../../kube/api.js';
import { type KubeObject, listAndWatch } from '../../kube/watch.js';
import type { LinkRef } from '../names.js';
import type { Access } from '../secrets.js';
import { consumerKey } from '../spec.js';

/** Between two lists, where a watch is not allowed. */
export const POLL_MS = 10_000;

/** A watch keeps each object, and these are often the larger part of it. An update without them leaves them as they are. */
function dropManagedFields({ metadata }: KubeObject): void {
  delete metadata.managedFields;
}

export interface Mirror {
  /** `object` is undefined once it is deleted. */
  onChange(name: string, object: KubeObject | undefined): void;
  onListed(): void;
  /** After a failure in the phase `watch`, the list is still known. */
  onError(error: KubecredError, phase: 'list' | 'watch'): void;
}

/**
 * Reports each change of a collection until the signal fires. It lists again after any failure, so a controller that is
 * allowed to list but not to watch polls. A collection that does not exist is empty.
 */
export async function mirror({ session, signal }: Required<Access>, path: string, to: Mirror): Promise<void> {
  const versions = new Map<string, string | undefined>();
  const remove = (name: string): unknown => versions.delete(name) && to.onChange(name, undefined);
  while (!signal.aborted) {
    const unseen = new Set(versions.keys());
    let phase: 'list' | 'watch' = 'list';
    try {
      for await (const event of listAndWatch(session, path, { signal, onRetry: (error) => to.onError(error, phase) })) {
        if (event.type === 'SYNCED') {
          unseen.forEach(remove);
          unseen.clear();
          phase = 'watch';
          to.onListed();
          continue;
        }
        dropManagedFields(event.object);
        const { name, resourceVersion } = event.object.metadata;
        unseen.delete(name);
        if (event.type === 'DELETED') remove(name);
        else if (versions.get(name) !== resourceVersion) {
          versions.set(name, resourceVersion);
          to.onChange(name, event.object);
        }
      }
    } catch (thrown) {
      const error = toKubecredError(thrown);
      if (error.code === 'not-found') [...versions.keys()].forEach(remove);
      if (!signal.aborted) to.onError(error, phase);
    }
    await sleep(POLL_MS, signal).catch(() => {});
  }
}

export interface SecretWatches {
  /** Watches just these Secrets for the link. Returns false if one has to be polled. */
  set(link: string, secrets: readonly LinkRef[]): boolean;
}

interface Watch {
  readonly stopping: AbortController;
  failedAt?: number;
}

/**
 * RBAC can limit a watch to one name, so each Secret has its own. `onChange` gets the Secret's resourceVersion, or
 * nothing if it was deleted or its watch has failed. A failed watch is tried again after `retryMs`.
 */
export function createSecretWatches(
  { session, signal }: Required<Access>,
  retryMs: number,
  onChange: (link: string, secret: LinkRef, resourceVersion: string | undefined) => void,
): SecretWatches {
  const now = createSteadyTime(session.host.clock);
  const links = new Map<string, Map<string, Watch>>();
  onAbort(signal, () => links.forEach((watches) => watches.forEach(({ stopping }) => stopping.abort())));

  const start = (link: string, { name, namespace }: LinkRef): Watch => {
    const watch: Watch = { stopping: new AbortController() };
    const path = apiPath`/api/v1/namespaces/${namespace}/secrets?fieldSelector=${`metadata.name=${name}`}`;
    const follow = async (): Promise<void> => {
      let exists = false;
      for await (const event of listAndWatch(session, path, { signal: watch.stopping.signal })) {
        if (event.type === 'SYNCED' && exists) continue;
        if ('object' in event) dropManagedFields(event.object);
        exists = event.type === 'ADDED' || event.type === 'MODIFIED';
        onChange(
          link,
          { name, namespace },
          exists && 'object' in event ? event.object.metadata.resourceVersion : undefined,
        );
      }
    };
    follow().catch(() => {
      watch.failedAt = now();
      onChange(link, { name, namespace }, undefined);
    });
    return watch;
  };

  return {
    set(link, secrets) {
      const before = links.get(link) ?? new Map<string, Watch>();
      const watches = new Map<string, Watch>();
      for (const secret of signal.aborted ? [] : secrets) {
        const known = before.get(consumerKey(secret));
        const isUsable = known && now() < (known.failedAt ?? Infinity) + retryMs;
        watches.set(consumerKey(secret), isUsable ? known : start(link, secret));
      }
      for (const [key, { stopping }] of before) if (!watches.has(key)) stopping.abort();
      if (watches.size > 0) links.set(link, watches);
      else links.delete(link);
      return [...watches.values()].every(({ failedAt }) => failedAt === undefined);
    },
  };
}

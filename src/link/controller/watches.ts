// The controller's three kinds of watch: records, Links, and each consumer's Secret by name.
import { onAbort, sleep } from '../../core/wait.js';
import { apiPath } from '../../kube/api.js';
import { type KubeObject, listAndWatch } from '../../kube/watch.js';
import type { Cluster } from '../../kube/objects.js';
import type { LinkRef } from '../names.js';
import { consumerKey } from '../spec.js';

const RETRY_MS = 5000;

/** A watch keeps each object, and these are often the larger part of it. An update without them leaves them as they are. */
function dropManagedFields({ metadata }: KubeObject): void {
  delete metadata.managedFields;
}

export interface WatchHandlers {
  /** `object` is undefined once it is deleted. */
  onChange(name: string, object: KubeObject | undefined): void;
  onListed(): void;
  /** The watch has ended, and starts again with a list. */
  onError(error: unknown): void;
}

/** Reports each change of a collection until the signal fires. */
export async function mirror({ session, signal }: Required<Cluster>, path: string, to: WatchHandlers): Promise<void> {
  const names = new Set<string>();
  const remove = (name: string): unknown => names.delete(name) && to.onChange(name, undefined);
  while (!signal.aborted) {
    const unseen = new Set(names);
    try {
      for await (const event of listAndWatch(session, path, { signal })) {
        if (event.type === 'SYNCED') {
          unseen.forEach(remove);
          unseen.clear();
          to.onListed();
          continue;
        }
        dropManagedFields(event.object);
        const { name } = event.object.metadata;
        unseen.delete(name);
        names.add(name);
        if (event.type === 'DELETED') remove(name);
        else to.onChange(name, event.object);
      }
    } catch (error) {
      if (!signal.aborted) to.onError(error);
    }
    await sleep(RETRY_MS, signal).catch(() => {});
  }
}

/** Watches just these Secrets for the link, and starts again any watch that has failed. */
type WatchSecrets = (link: string, secrets: readonly LinkRef[]) => void;

/**
 * RBAC can limit a watch to one name, so each Secret has its own. `onChange` gets the Secret's resourceVersion, or
 * nothing if it was deleted or a watch that worked has failed.
 */
export function createSecretWatches(
  { session, signal }: Required<Cluster>,
  onChange: (link: string, secret: LinkRef, resourceVersion?: string) => void,
): WatchSecrets {
  const links = new Map<string, Map<string, AbortController>>();
  onAbort(signal, () => links.forEach((watches) => watches.forEach((watch) => watch.abort())));

  const start = (link: string, { name, namespace }: LinkRef): AbortController => {
    const watch = new AbortController();
    const path = apiPath`/api/v1/namespaces/${namespace}/secrets?fieldSelector=${`metadata.name=${name}`}`;
    let version: string | undefined;
    const follow = async (): Promise<void> => {
      for await (const event of listAndWatch(session, path, { signal: watch.signal })) {
        if (event.type === 'SYNCED' && version) continue;
        if ('object' in event) dropManagedFields(event.object);
        version =
          event.type === 'ADDED' || event.type === 'MODIFIED' ? event.object.metadata.resourceVersion : undefined;
        onChange(link, { name, namespace }, version);
      }
    };
    follow().catch(() => {
      watch.abort();
      if (version) onChange(link, { name, namespace });
    });
    return watch;
  };

  return (link, secrets) => {
    const before = links.get(link) ?? new Map<string, AbortController>();
    const watches = new Map<string, AbortController>();
    for (const secret of signal.aborted ? [] : secrets) {
      const known = before.get(consumerKey(secret));
      watches.set(consumerKey(secret), known && !known.signal.aborted ? known : start(link, secret));
    }
    for (const [key, watch] of before) if (!watches.has(key)) watch.abort();
    if (watches.size > 0) links.set(link, watches);
    else links.delete(link);
  };
}

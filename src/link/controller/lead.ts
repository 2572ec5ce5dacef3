// One term as the leader: watches feed a queue, and the queue calls the fleet's reconcile.
import { isDeepStrictEqual } from 'node:util';
import * as v from 'valibot';
import type { Cluster } from '../../kube/objects.js';
import { createWorkQueue, type Requeue } from '../../kube/queue.js';
import type { KubeObject } from '../../kube/watch.js';
import { showsState } from '../report.js';
import { secretSchema } from '../secrets.js';
import { consumerKey } from '../spec.js';
import { explainMissingCrd, recordsPath, resourcesPath } from '../store.js';
import { type Fleet, type FleetOptions, restarting } from './fleet.js';
import { errorFields } from './log.js';
import { createSecretWatches, mirror } from './watches.js';

export interface Term extends Pick<FleetOptions, 'namespace' | 'log'> {
  readonly checkInterval: number;
  /** Hears whether both the records and the Links are listed. */
  readonly onList: (ok: boolean) => void;
}

/** Takes a new version of an object, or its deletion. Returns whether the link needs a reconcile. */
type Update = (name: string, object?: KubeObject) => boolean;

// `link apply` writes a Link and then its record, and one reconcile should see both.
const SETTLE_MS = 300;

/** Runs until the signal fires. Trouble with either cluster is logged, and is never a failure. */
export async function lead(access: Required<Cluster>, fleet: Fleet, term: Term): Promise<void> {
  const { namespace, log, checkInterval, onList } = term;

  const reconcile = async (name: string): Promise<Requeue> => {
    // After an outage, every token that is due comes before any check or watch.
    const isKnown = fleet.entries.get(name)?.state !== undefined;
    const result = await fleet.reconcile(name, isKnown);
    const state = fleet.entries.get(name)?.state;
    if (restarting(state).some(({ written }) => written)) for (const other of fleet.batchable()) queue.add(other);
    if (isKnown) watchSecrets(name, state?.consumers ?? []);
    return result;
  };
  const queue = createWorkQueue(reconcile, access.session.host.clock, access.signal, checkInterval);
  const watchSecrets = createSecretWatches(access, (name, secret, version) => {
    const known = fleet.entries.get(name)?.state?.consumers.find((one) => consumerKey(one) === consumerKey(secret));
    if (!version || version !== known?.resourceVersion) queue.add(name, SETTLE_MS);
  });

  // Until both are listed, a Link would seem to lack its record, and a record its Link.
  const unlisted = new Set(['records', 'Links']);
  const follow = (what: string, path: string, update: Update): Promise<void> => {
    let lastCode: unknown;
    return mirror(access, path, {
      onChange(name, object) {
        if (update(name, object) && unlisted.size === 0) queue.add(name, SETTLE_MS);
      },
      onListed() {
        lastCode = undefined;
        if (unlisted.delete(what) && unlisted.size === 0) for (const name of fleet.entries.keys()) queue.add(name);
        onList(unlisted.size === 0);
      },
      onError(error) {
        const fields = errorFields(explainMissingCrd(error, namespace));
        if (fields.code !== lastCode) log('error', `cannot watch the ${what}`, fields);
        lastCode = fields.code;
        unlisted.add(what);
        onList(false);
      },
    });
  };

  const updateRecord: Update = (name, object) => {
    // The controller's own renewal of a rolling renewer is no change.
    const known = fleet.entries.get(name)?.source.record?.metadata.resourceVersion;
    fleet.update(name, { record: object && v.parse(secretSchema, object) });
    return !object || object.metadata.resourceVersion !== known;
  };
  const updateResource: Update = (name, resource) => {
    const { source, state } = fleet.entries.get(name) ?? {};
    const intentOf = (one?: KubeObject): unknown =>
      one && [one.metadata.uid, one.metadata.generation, one.metadata.labels];
    fleet.update(name, { resource });
    if (!resource || !isDeepStrictEqual(intentOf(resource), intentOf(source?.resource))) return true;
    // `link apply` writes the status when it has repaired something.
    return state !== undefined && !showsState(resource, state);
  };

  await Promise.all([
    follow('records', recordsPath(namespace), updateRecord),
    follow('Links', resourcesPath(namespace), updateResource),
  ]);
  await queue.settled();
}

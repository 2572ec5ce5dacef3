import { afterAll, beforeAll, onTestFinished } from 'vitest';
import {
  type Cluster,
  type ClusterOptions,
  createScratch,
  type NodeLab,
  type Scratch,
  startCluster,
  startNode,
} from '../../lab/index.js';

/** Closes, stops or removes a thing when the current test ends: `const relay = await owned(startRelay(url))`. */
export async function owned<T extends object>(pending: T | Promise<T>): Promise<T> {
  const thing = await pending;
  onTestFinished(() => (thing.close ?? thing.stop ?? thing.remove).call(thing));
  return thing;
}

/** A scratch folder for the current test. */
export function testScratch(): Promise<Scratch> {
  return owned(createScratch());
}

/** Starts a thing before the tests of this file or `describe`, and stops it after. The result is filled in by then. */
export function useStarted<T extends { stop(): Promise<unknown> }>(start: () => Promise<T>): T {
  const handle = {} as T;
  beforeAll(async () => void Object.assign(handle, await start()));
  afterAll(() => handle.stop?.());
  return handle;
}

/** One real cluster for the tests of this file or `describe`. */
export function useCluster(options?: ClusterOptions): Cluster {
  return useStarted(() => startCluster(options));
}

/** One cluster with a real kubelet for the tests of this `describeNeeding(['node'], ...)`. */
export function useNode(options?: Pick<ClusterOptions, 'controllerManager'>): NodeLab {
  return useStarted(() => startNode(options));
}

import { type ConnectOptions, connect, KubecredError } from '../../src/index.js';
import {
  type Handler,
  type KubeconfigParts,
  kubeconfigText,
  type Scratch,
  sendJson,
  startFakeServer,
} from '../../lab/index.js';
import { owned, testScratch } from './fixtures.js';

/** Surroundings that lead nowhere but the scratch folder. */
export function hostOf(scratch: Scratch, overrides: ConnectOptions['host'] = {}) {
  return {
    cwd: scratch.dir,
    interactive: false,
    serviceAccountDir: scratch.path('serviceaccount'),
    onHelperStderr: () => {},
    ...overrides,
    env: { ...scratch.env, ...overrides.env },
  };
}

/** A connection for the current test, from a kubeconfig with these parts. */
export async function connectTo(scratch: Scratch, parts: KubeconfigParts, options: ConnectOptions = {}) {
  const kubeconfig = await scratch.write('kubeconfig', kubeconfigText(parts));
  return owned(connect({ kubeconfig, ...options, host: hostOf(scratch, options.host) }));
}

/** A fake server, by default one that answers with the Authorization that it got, and a connection to it. */
export async function connectToFake(handler?: Handler, user = {}, options: ConnectOptions = {}) {
  const scratch = await testScratch();
  const server = await owned(startFakeServer(handler ?? echoLogin));
  return { scratch, server, kube: await connectTo(scratch, { cluster: server.cluster, user }, options) };
}

export const echoLogin: Handler = (request, response) => sendJson(response, 200, request.headers.authorization ?? null);

/** The KubecredError that the work has to end in. */
export async function failureOf(work: Promise<unknown>): Promise<KubecredError> {
  const outcome = await work.then(
    () => new Error('It succeeded'),
    (error) => error,
  );
  if (outcome instanceof KubecredError) return outcome;
  throw outcome;
}

/** A clock that moves only when told to. */
export function createTestClock(start = Date.now()) {
  let now = start;
  const timers = new Set<{ at: number; callback: () => void }>();
  return {
    now: () => now,
    after(ms, callback) {
      const timer = { at: now + ms, callback };
      timers.add(timer);
      return () => void timers.delete(timer);
    },
    advance(ms: number) {
      now += ms;
      for (const timer of timers) if (timer.at <= now && timers.delete(timer)) timer.callback();
    },
  };
}

export const WHO_AM_I = [
  '/apis/authentication.k8s.io/v1/selfsubjectreviews',
  {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: '{"apiVersion":"authentication.k8s.io/v1","kind":"SelfSubjectReview"}',
  },
] as const;

export async function userOf(kube) {
  return (await (await kube.fetch(...WHO_AM_I)).json()).status?.userInfo;
}

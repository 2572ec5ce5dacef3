import type * as v from 'valibot';
import { createSession, type Session } from '../client/session.js';
import { amend, hasCode, KubecredError } from '../core/error.js';
import type { Host } from '../core/host.js';
import type { Secret } from '../core/secret.js';
import { endpointOf } from '../kube/advertise.js';
import { type ApiAnswer, type ApiCall, askApi, callApi } from '../kube/api.js';
import { type Identity, whoAmI } from '../kube/reviews.js';
import type { Cluster } from '../kube/objects.js';
import type { Endpoint } from '../kubeconfig/target.js';
import { checkServer, guardLookup } from './guard.js';
import { type LinkRef, repairAdvice } from './names.js';
import type { RemoteAddress } from './spec.js';

const TIMEOUT_MS = 10_000;
const LARGEST_ANSWER = 64 * 1024;

export type Bounds = Pick<ApiCall, 'signal' | 'timeout' | 'limit'>;
export type Work<T> = (session: Session, bounds: Bounds) => Promise<T>;

/** A link's connection to its remote. No error's prose holds text that the remote chose. */
export interface Remote {
  /** Runs `work` as the token's owner, or anonymously. Every error status is `link-remote-error`, with that `status`. */
  call<T>(token: Secret | undefined, work: Work<T>): Promise<T>;
  /** The same, for one call. */
  ask<T>(token: Secret | undefined, call: ApiCall, schema: v.GenericSchema<unknown, T>): Promise<T>;
  /** Milliseconds by which the remote's clock is ahead, once it has answered. */
  skew(): number | undefined;
  /** The time by the remote's clock. */
  now(): number;
  close(): Promise<void>;
}

/** A session without a login. */
export function createBareSession(endpoint: Endpoint, host: Host): Session {
  const origin = { file: '(link)' };
  return createSession({ context: '', cluster: '', user: '', endpoint, auth: {}, namespace: '', origin }, host);
}

/** Built from the link alone. The environment is emptied because a proxy would resolve names unseen by the guard. */
export function createLinkSession(address: RemoteAddress, host: Host, allowedHosts?: readonly string[]): Session {
  const { server, certificateAuthority, tlsServerName } = address;
  checkServer(server, allowedHosts);
  const endpoint = endpointOf({ server, certificateAuthority, tlsServerName, insecure: false, warnings: [] });
  const guarded = { ...host, env: {}, lookup: guardLookup(host.lookup) };
  return createBareSession({ ...endpoint, disableCompression: true }, guarded);
}

/** Any answer will do: it shows that the address leads to a server that its CA verifies. */
export function probeAddress({ session, signal }: Cluster, address: RemoteAddress): Promise<ApiAnswer> {
  const direct = createLinkSession(address, session.host);
  const call = { path: '/version', signal, timeout: TIMEOUT_MS, limit: LARGEST_ANSWER };
  return askApi(direct, call).finally(() => direct.close());
}

export function untrustworthyError(problem: string): KubecredError {
  return new KubecredError('link-remote-untrustworthy', `the remote ${problem}`, {
    fix: "Check that the link's server is the API server, and look at any proxy in front of it. Nothing was overwritten.",
  });
}

/** A cause that kubecred has named, as opposed to a failure of the network. */
export function isLinkError(error: unknown): error is KubecredError {
  return error instanceof KubecredError && error.code.startsWith('link-');
}

/** Names the cause in our own words, since the remote's would end up in logs, Events and status. */
function explain(link: LinkRef, error: unknown): unknown {
  if (hasCode(error, 'api-response-invalid')) return untrustworthyError('does not answer as an API server does');
  if (hasCode(error, 'tls-unknown-authority', 'ca-invalid')) {
    const fix = `If the remote's CA has been replaced, the link needs the new one. ${repairAdvice(link)}`;
    return amend(error, { fix });
  }
  if (hasCode(error, 'request-timeout')) return amend(error, { fix: 'Check that the remote API server is healthy.' });
  if (!(error instanceof KubecredError) || !error.status) return error;
  return new KubecredError('link-remote-error', `the remote answered with the status ${error.status}`, {
    status: error.status,
    details: { kind: error.details.kind, name: error.details.name },
    fix: 'Look at the remote API server, its admission policies and any proxy in front of it. It must be Kubernetes 1.28 or later.',
  });
}

/** Takes over a session that has no login of its own. */
export function createRemote(bare: Session, link: LinkRef, signal?: AbortSignal): Remote {
  const bounds = { signal, timeout: TIMEOUT_MS, limit: LARGEST_ANSWER };
  const { clock } = bare.host;
  let skew: number | undefined;
  const sessionFor = (token: Secret | undefined): Session => ({
    ...bare,
    async request(given) {
      const headers = { ...given.headers, ...(token && { authorization: `Bearer ${token.reveal()}` }) };
      const reply = await bare.request({ ...given, redirect: 'manual', headers });
      const date = Date.parse(reply.headers.date ?? '');
      if (!Number.isNaN(date)) skew = date - clock.now();
      return reply;
    },
  });
  const call: Remote['call'] = (token, work) =>
    work(sessionFor(token), bounds).catch((error: unknown) => Promise.reject(explain(link, error)));
  return {
    call,
    ask: (token, asked, schema) => call(token, (session) => callApi(session, { ...bounds, ...asked }, schema)),
    skew: () => skew,
    now: () => clock.now() + (skew ?? 0),
    close: () => bare.close(),
  };
}

/** The token's identity on the remote. Nothing if it answers 401. */
export function identify(remote: Remote, token: Secret): Promise<Identity | undefined> {
  return remote.call(token, whoAmI).catch((error: unknown) => {
    if (!hasCode(error, 'link-remote-error') || error.status !== 401) throw error;
    return undefined;
  });
}

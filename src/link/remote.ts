import { canI, whoAmI } from '../kube/reviews.js';
import { createSession, type Session } from '../client/session.js';
import { hasCode } from '../core/error.js';
import type { Host } from '../core/host.js';
import type { Secret } from '../core/secret.js';
import { endpointOf } from '../kube/advertise.js';
import { mintToken } from '../kube/token-request.js';
import type { Endpoint } from '../kubeconfig/target.js';
import { checkServer, guardLookup } from './guard.js';
import type { Link } from './record.js';
import { explainRefusal, type Mint, renewerForbiddenError, untrustworthyError } from './refusals.js';
import { type BoundToken, parseBoundToken } from './token.js';

const TIMEOUT_MS = 10_000;
const LARGEST_ANSWER = 64 * 1024;
// No API server grants less than ten minutes. A shorter token would have its consumer reloading without pause.
const SHORTEST_LIFE_MS = 590_000;

export type RemoteAddress = Pick<Link, 'server' | 'certificateAuthority' | 'tlsServerName'>;

/** What the controller can do on a remote. No error holds text that the remote chose. */
export interface Remote {
  /** Mints with the link's renewer, and returns only a token that the remote then accepts as that account. */
  mint(link: Link, mint: Mint): Promise<BoundToken>;
  /** False if the remote answers 401, or takes the token for another account. */
  accepts(link: Link, token: BoundToken): Promise<boolean>;
  /** Fails unless the renewer could mint. Mints nothing. */
  checkRenewer(link: Link): Promise<void>;
  /** Milliseconds by which the remote's clock is ahead, once it has answered. */
  skew(): number | undefined;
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
  return createBareSession(
    { ...endpoint, disableCompression: true },
    { ...host, env: {}, lookup: guardLookup(host.lookup) },
  );
}

/** The same connections, with one token and no redirects. */
export function withToken(session: Session, token: Secret): Session {
  const authorization = `Bearer ${token.reveal()}`;
  return {
    ...session,
    request: (given) => session.request({ ...given, redirect: 'manual', headers: { ...given.headers, authorization } }),
  };
}

/** Takes over a session that has no login of its own. */
export function createRemote(bare: Session, signal?: AbortSignal): Remote {
  const bounds = { signal, timeout: TIMEOUT_MS, limit: LARGEST_ANSWER };
  const { clock } = bare.host;
  let skew: number | undefined;
  const session: Session = {
    ...bare,
    async request(given) {
      const reply = await bare.request(given);
      const date = Date.parse(reply.headers.date ?? '');
      if (!Number.isNaN(date)) skew = date - clock.now();
      return reply;
    },
  };
  const explained = <T>(link: Link, work: Promise<T>, mint?: Mint): Promise<T> =>
    work.catch((error: unknown) => Promise.reject(explainRefusal(link, error, clock.now() + (skew ?? 0), mint)));

  const accepts: Remote['accepts'] = (link, token) => {
    const asked = whoAmI(withToken(session, token.secret), bounds).then(
      ({ uid }) => uid === token.accountUid,
      (error: unknown) => (hasCode(error, 'unauthorized') ? false : Promise.reject(error)),
    );
    return explained(link, asked);
  };

  return {
    accepts,
    async mint(link, mint) {
      const { account, handle, duration } = mint;
      const spec = { namespace: account.namespace, name: account.name, uid: account.uid, boundTo: handle, duration };
      const minted = await explained(link, mintToken(withToken(session, link.token), spec, bounds), mint);
      const token = parseBoundToken(minted.token);
      if (!token) throw untrustworthyError('gave something other than an expiring service-account token');
      if (token.accountUid !== account.uid) throw untrustworthyError('gave a token of another account');
      if (token.handleUid !== handle.uid) throw untrustworthyError('gave a token that is not bound to the handle');
      if (token.lifetime < SHORTEST_LIFE_MS) throw untrustworthyError('gave a token that lasts under ten minutes');
      if (token.issuedAt + token.lifetime <= clock.now() + (skew ?? 0))
        throw untrustworthyError('gave an expired token');
      if (!(await accepts(link, token))) throw untrustworthyError('does not accept the token that it has just given');
      return token;
    },
    async checkRenewer(link) {
      const { namespace, name } = link.worker;
      const right = { verb: 'create', resource: 'serviceaccounts', subresource: 'token', namespace, name };
      const { allowed } = await explained(link, canI(withToken(session, link.token), right, bounds));
      if (!allowed) throw renewerForbiddenError(link);
    },
    skew: () => skew,
    close: () => bare.close(),
  };
}

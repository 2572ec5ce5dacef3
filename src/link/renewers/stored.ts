// The anchor and rolling modes: an account of the remote, whose token is in the record, creates the workers' tokens.
import { formatMoment } from '../../core/duration.js';
import { KubecredError } from '../../core/error.js';
import { quote } from '../../core/text.js';
import { serviceAccountUser } from '../../kube/manifests.js';
import { canI } from '../../kube/reviews.js';
import { mintToken, type TokenSpec } from '../../kube/token-request.js';
import { jwtTime, parseJwt } from '../../pki/jwt.js';
import { linkCommand, RENEWER_NAMESPACE, repairAdvice } from '../names.js';
import { invalidRecordError, type LinkRecord, type Pinned, type StoredConsumer } from '../record.js';
import { identify, type Remote, untrustworthyError, type Work } from '../remote.js';
import { type BoundToken, parseBoundToken } from '../token.js';
import type { Renewer } from './renewer.js';

// No API server grants less than ten minutes. A shorter token would have its consumer reloading without pause.
const SHORTEST_LIFE_MS = 590_000;

/** A token to ask for, of an account and for a handle that are both pinned. */
type Mint = TokenSpec & Pinned & { readonly boundTo: Pinned };

function forbiddenError(link: LinkRecord): KubecredError {
  const summary = `the renewer ${quote(link.renewer.name)} is not allowed to create tokens: its Role or RoleBinding is gone`;
  return new KubecredError('link-renewer-forbidden', summary, { fix: repairAdvice(link) });
}

/** An expired token, a revoked one and a forged one all get the same bare 401. */
function refusedError(link: LinkRecord, remoteNow: number): KubecredError {
  const token = link.token.reveal();
  if (parseJwt(token)?.sub !== serviceAccountUser(link.renewer.namespace, link.renewer.name)) {
    return invalidRecordError(
      link,
      "has a token that is not its renewer's, so it was changed or not written by kubecred",
    );
  }
  const expiry = jwtTime(token, 'exp');
  if (expiry && expiry.getTime() <= remoteNow) {
    const repair = linkCommand('repair', link, '--remote-context', 'CONTEXT', '--renewer', 'anchor');
    return new KubecredError('link-renewer-expired', `the rolling renewer expired ${formatMoment(expiry, remoteNow)}`, {
      fix: `It was not renewed in time, and cannot renew itself any more. An anchor survives any outage:\n  ${repair}`,
    });
  }
  const summary =
    'the remote refuses the renewer: its Secret or account does not exist, or the signing key was replaced';
  return new KubecredError('link-renewer-rejected', summary, { fix: repairAdvice(link) });
}

/** A status counts as a revocation only if it names the object: a proxy may answer 403 or 404 to anything. */
function explainRevocation(link: LinkRecord, error: unknown, { name: account, boundTo: handle }: Mint): unknown {
  if (!(error instanceof KubecredError)) return error;
  const { status, kind = '', name } = error.details;
  if (status === 403 && kind === 'serviceaccounts' && name === account) return forbiddenError(link);
  if (status !== 404 && status !== 409) return error;
  const what = status === 404 ? 'was deleted' : 'was deleted and recreated';
  const fix = repairAdvice(link);
  if (/^secrets?$/i.test(kind) && name === handle.name) {
    return new KubecredError('link-handle-gone', `the handle Secret ${quote(handle.name)} ${what}`, { fix });
  }
  if (name !== account) return error;
  return new KubecredError('link-account-gone', `the service account ${quote(account)} ${what}`, { fix });
}

function asRenewer<T>(remote: Remote, link: LinkRecord, work: Work<T>): Promise<T> {
  return remote.call(link.token, work).catch((error: unknown) => {
    throw error instanceof KubecredError && error.status === 401 ? refusedError(link, remote.now()) : error;
  });
}

async function accepts(remote: Remote, token: BoundToken): Promise<boolean> {
  return (await identify(remote, token.secret))?.uid === token.accountUid;
}

export async function mintWithRenewer(remote: Remote, link: LinkRecord, mint: Mint): Promise<BoundToken> {
  const minted = await asRenewer(remote, link, (session, bounds) => mintToken(session, mint, bounds)).catch(
    (error: unknown) => Promise.reject(explainRevocation(link, error, mint)),
  );
  const token = parseBoundToken(minted.token);
  if (!token) throw untrustworthyError('gave something other than an expiring service-account token');
  if (token.accountUid !== mint.uid) throw untrustworthyError('gave a token of another account');
  if (token.handleUid !== mint.boundTo.uid) throw untrustworthyError('gave a token that is not bound to the handle');
  if (token.lifetime < SHORTEST_LIFE_MS) throw untrustworthyError('gave a token that lasts under ten minutes');
  if (token.issuedAt + token.lifetime <= remote.now()) throw untrustworthyError('gave an expired token');
  if (!(await accepts(remote, token))) throw untrustworthyError('does not accept the token that it has just given');
  return token;
}

export function isTokenOf({ worker, handle }: StoredConsumer, token: BoundToken): boolean {
  return token.accountUid === worker.uid && token.handleUid === handle.uid;
}

export function createStoredRenewer(remote: Remote, link: LinkRecord): Renewer<StoredConsumer> {
  return {
    mint: ({ worker, remoteNamespace: namespace, handle }, seconds) =>
      mintWithRenewer(remote, link, { ...worker, namespace, boundTo: handle, duration: seconds * 1000 }),
    isCurrent: async (consumer, token) => isTokenOf(consumer, token),
    accepts: (token) => accepts(remote, token),
    async check({ worker: { name }, remoteNamespace: namespace }) {
      const right = { verb: 'create', resource: 'serviceaccounts', subresource: 'token', namespace, name };
      const { allowed } = await asRenewer(remote, link, (session, bounds) => canI(session, right, bounds));
      if (!allowed) throw forbiddenError(link);
    },
    authorityReader: async () => ({ token: link.token, namespace: RENEWER_NAMESPACE }),
  };
}

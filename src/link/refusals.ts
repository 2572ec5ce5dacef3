import { formatMoment } from '../core/duration.js';
import { amend, hasCode, KubecredError } from '../core/error.js';
import { quote } from '../core/text.js';
import { jwtTime } from '../pki/jwt.js';
import { linkCommand, repairAdvice } from './names.js';
import type { Link } from './record.js';

/** A token to ask for. Both UIDs are pinned, so an object that was deleted and recreated does not count. */
export interface Mint {
  readonly account: { readonly namespace: string; readonly name: string; readonly uid: string };
  readonly handle: { readonly name: string; readonly uid: string };
  /** Milliseconds. */
  readonly duration: number;
}

export function untrustworthyError(problem: string): KubecredError {
  return new KubecredError('link-remote-untrustworthy', `the remote ${problem}`, {
    fix: "Check that the link's server is the API server, and look at any proxy in front of it. Nothing was overwritten.",
  });
}

export function renewerForbiddenError(link: Link): KubecredError {
  const summary = `the renewer ${quote(link.renewer.name)} is not allowed to create tokens: its Role or RoleBinding is gone`;
  return new KubecredError('link-renewer-forbidden', summary, { fix: repairAdvice(link) });
}

/** An expired token and a revoked one get the same bare 401. */
function renewerRefusedError(link: Link, remoteNow: number): KubecredError {
  const expiry = jwtTime(link.token.reveal(), 'exp');
  if (expiry && expiry.getTime() <= remoteNow) {
    const repair = linkCommand('repair', link, '--remote-context', 'CONTEXT', '--renewer', 'anchor');
    return new KubecredError('link-renewer-expired', `the rolling renewer expired ${formatMoment(expiry, remoteNow)}`, {
      fix: `It was not renewed in time, and cannot renew itself any more. An anchor survives any outage:\n  ${repair}`,
    });
  }
  const summary = 'the remote refuses the renewer: its Secret or account was deleted, or the signing key was replaced';
  return new KubecredError('link-renewer-rejected', summary, { fix: repairAdvice(link) });
}

/** A status counts as a revocation only if it names the object: a proxy may answer 403 or 404 to anything. */
function revocationOf(link: Link, { details: refusal }: KubecredError, mint: Mint): KubecredError | undefined {
  const { status, kind = '', name } = refusal;
  const { account, handle } = mint;
  if (status === 403 && kind === 'serviceaccounts' && name === account.name) return renewerForbiddenError(link);
  if (status !== 404 && status !== 409) return undefined;
  const what = status === 404 ? 'was deleted' : 'was deleted and recreated';
  const details = { fix: repairAdvice(link) };
  if (/^secrets?$/i.test(kind) && name === handle.name) {
    return new KubecredError('link-handle-gone', `the handle Secret ${quote(handle.name)} ${what}`, details);
  }
  if (name !== account.name) return undefined;
  return new KubecredError('link-account-gone', `the service account ${quote(account.name)} ${what}`, details);
}

/** Names the cause in our own words, since the remote's would end up in logs, Events and status. */
export function explainRefusal(link: Link, error: unknown, remoteNow: number, mint?: Mint): unknown {
  if (hasCode(error, 'api-response-invalid')) return untrustworthyError('does not answer as an API server does');
  if (hasCode(error, 'tls-unknown-authority', 'ca-invalid')) {
    return amend(error, {
      fix: `If the remote's CA has been replaced, the link needs the new one. ${repairAdvice(link)}`,
    });
  }
  if (hasCode(error, 'request-timeout')) return amend(error, { fix: 'Check that the remote API server is healthy.' });
  if (!(error instanceof KubecredError) || !error.status) return error;
  if (error.status === 401) return renewerRefusedError(link, remoteNow);
  return (
    (mint && revocationOf(link, error, mint)) ??
    new KubecredError('link-remote-error', `the remote answered with the status ${error.status}`, {
      status: error.status,
      fix: 'Look at the remote API server, its admission policies and any proxy in front of it. It must be Kubernetes 1.28 or later.',
    })
  );
}

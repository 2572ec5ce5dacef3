// Why a remote does not trust the control plane's issuer. It answers every such token with the same bare 401.
import * as v from 'valibot';
import type { Session } from '../../client/session.js';
import { formatDuration } from '../../core/duration.js';
import { KubecredError } from '../../core/error.js';
import { quote } from '../../core/text.js';
import { askApi, callApi } from '../../kube/api.js';
import type { Cluster } from '../../kube/objects.js';
import { type LinkRef, linkCommand } from '../names.js';
import { type Bounds, createBareSession, type Remote } from '../remote.js';
import { CLOCK_TOLERANCE } from '../schedule.js';
import type { BoundToken } from '../token.js';

export const DISCOVERY_PATH = '/.well-known/openid-configuration';

const SIDES = {
  hub: 'Apply to the control plane what this prints',
  remote: 'Apply to the remote what this prints',
  trust: "The remote API server's --authentication-config file must hold what this prints",
};

export type Side = keyof typeof SIDES;

export function manifestsAdvice(side: Side): string {
  return `${SIDES[side]}:\n  kubecred link manifests -f FILE --side ${side}`;
}

/** It holds the issuer, so that two control planes which one remote trusts can never act as each other. */
export function usernamePrefix(issuer: string): string {
  return `${issuer}#`;
}

export async function loadIssuer(session: Session, bounds?: Bounds): Promise<string> {
  return (await callApi(session, { ...bounds, path: DISCOVERY_PATH }, v.object({ issuer: v.string() }))).issuer;
}

/** Fails unless a remote could trust an issuer of that name. */
export function requireIssuer(issuer: string | undefined): string {
  if (issuer?.startsWith('https://')) return issuer;
  throw new KubecredError('link-issuer-invalid', "the control plane's service account issuer is not an https URL", {
    fix: 'Give its API server an https URL as the first --service-account-issuer, or use renewer: anchor.',
  });
}

export function sharedIssuerError(issuer: string, isCertain = true): KubecredError {
  const summary = isCertain
    ? `both clusters have the service account issuer ${quote(issuer)}`
    : `the remote refuses the default issuer ${quote(issuer)}, which is most likely its own too`;
  return new KubecredError('link-issuer-shared', summary, {
    details: { issuer },
    fix: 'An API server cannot trust another cluster under its own issuer name. Give the control plane a unique first --service-account-issuer, and keep the old one as the second. Or use renewer: anchor.',
  });
}

export const KEY_CACHE_ADVICE =
  'After a change of the signing key, the remote keeps the old keys for up to an hour, and the link then recovers by itself. Any change to its authentication configuration makes it read them at once.';

export function staleKeysError(): KubecredError {
  const summary = "the remote accepts the published token, but not one with the control plane's current signing key";
  return new KubecredError('link-trust-keys', summary, { fix: KEY_CACHE_ADVICE });
}

/** The remote fetches the keys without a login. */
async function isDiscoveryPrivate({ session, signal }: Cluster): Promise<boolean> {
  const anonymous = createBareSession(session.target.endpoint, session.host);
  const call = { path: DISCOVERY_PATH, signal, timeout: 10_000 };
  return [401, 403].includes((await askApi(anonymous, call).finally(() => anonymous.close())).status);
}

/** What can be found out with no login to the remote. Its administrator can ask for more. */
export async function explainDistrust(
  controlPlane: Cluster,
  remote: Remote,
  link: LinkRef,
  { issuer }: BoundToken,
): Promise<KubecredError> {
  requireIssuer(issuer);
  const theirs = await remote.call(undefined, loadIssuer).catch(() => undefined);
  if (theirs === issuer) return sharedIssuerError(issuer);
  const skew = remote.skew() ?? 0;
  if (Math.abs(skew) > CLOCK_TOLERANCE) {
    const summary = `the remote refuses a new token, and its clock differs by ${formatDuration(skew)}`;
    const fix = "Synchronize the clocks of both clusters. The remote checks the token's dates against its own.";
    return new KubecredError('link-clock-skew', summary, { fix });
  }
  if (await isDiscoveryPrivate(controlPlane)) {
    const summary = "the remote refuses the token, and the control plane's signing keys cannot be read without a login";
    const fix = `Its API server must allow anonymous requests to ${DISCOVERY_PATH} and /openid/v1/jwks, unless the issuer is published elsewhere. ${manifestsAdvice('hub')}`;
    return new KubecredError('link-issuer-private', summary, { details: { issuer }, fix });
  }
  if (!theirs && /^https:\/\/kubernetes\.default\.svc\b/.test(issuer)) return sharedIssuerError(issuer, false);
  const repair = linkCommand('repair', link, '--remote-context', 'CONTEXT');
  return new KubecredError('link-trust-missing', `the remote does not accept tokens of the issuer ${quote(issuer)}`, {
    details: { issuer },
    fix: `${manifestsAdvice('trust')}\nThe remote reads that file again each minute. To ask it for the exact cause, as its administrator:\n  ${repair}`,
  });
}

// As in kubectl, the discovery document need name only a token endpoint, and the API server alone judges the ID token.
import * as v from 'valibot';
import type { ErrorCode } from '../../core/codes/index.js';
import { KubecredError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { Secret } from '../../core/secret.js';
import type { OidcSpec } from '../../kubeconfig/target.js';
import { loadClient } from '../oidc/client.js';
import type { ClientSettings } from '../oidc/settings.js';
import { requestTokens } from '../oidc/token-answer.js';

export interface OidcTokens {
  readonly idToken?: string;
  readonly refreshToken?: string;
}

const REFUSALS: readonly ErrorCode[] = ['oidc-login-denied', 'oidc-client-rejected', 'oidc-grant-unsupported'];

export function refreshFailed(spec: OidcSpec, ...evidence: readonly string[]): KubecredError {
  return new KubecredError('oidc-refresh-failed', `the id-token could not be refreshed at ${spec.issuer}`, {
    origin: spec.origin,
    evidence,
    fix: 'Check idp-issuer-url, and idp-certificate-authority if the issuer has a private CA. Then try again.',
  });
}

/** The client's own advice names the flags of single sign-on. */
function toProviderError(spec: OidcSpec, error: unknown): unknown {
  if (!(error instanceof KubecredError) || !error.code.startsWith('oidc-')) return error;
  if (!REFUSALS.includes(error.code)) return refreshFailed(spec, ...error.evidence);
  return new KubecredError('oidc-refresh-rejected', `${spec.issuer} refused the refresh token`, {
    origin: spec.origin,
    evidence: error.evidence,
    fix: 'Log in again with the tool that wrote this entry. A refresh token often works once, so a copy of the file that uses it makes it invalid.',
  });
}

function clientOf({ issuer, clientId, clientSecret, certificateAuthority }: OidcSpec): ClientSettings {
  return {
    issuer,
    clientId,
    // kubectl tries the header first, also for a client that has no secret.
    clientSecret: clientSecret ?? new Secret(''),
    certificateAuthorities: certificateAuthority ? [certificateAuthority] : [],
    insecure: false,
    headers: {},
  };
}

/**
 * Finds the token endpoint, and returns the function that spends a refresh token there. That takes no signal: an
 * answer that is not waited for would be lost.
 */
export async function prepareRefresh(
  spec: OidcSpec,
  host: Host,
  signal: AbortSignal,
): Promise<(refreshToken: string) => Promise<OidcTokens>> {
  const fail = (error: unknown): Promise<never> => Promise.reject(toProviderError(spec, error));
  const settings = clientOf(spec);
  const client = await loadClient(settings, host);
  const metadata = await client.getMetadata(signal).catch(fail);
  if (!v.is(v.object({ token_endpoint: v.string() }), metadata)) {
    throw refreshFailed(spec, 'Its discovery document names no token endpoint');
  }
  return async (refreshToken) => {
    const form = { grant_type: 'refresh_token', refresh_token: refreshToken };
    const answer = await requestTokens({ ...client, settings, metadata }, form).catch(fail);
    return { idToken: answer.id_token, refreshToken: answer.refresh_token };
  };
}

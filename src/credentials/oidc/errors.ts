import type { ErrorCode } from '../../core/codes/index.js';
import { tlsCodes } from '../../core/codes/network.js';
import { amend, KubecredError } from '../../core/error.js';
import { printable, quote } from '../../core/text.js';
import type { ClientSettings } from './settings.js';

export const LOG_IN = 'Log in from a terminal. For another context, add its name:\n  kubecred login';

export function oidcError(
  { issuer }: ClientSettings,
  code: ErrorCode,
  summary: string,
  fix: string,
  ...evidence: readonly (string | false | undefined)[]
): KubecredError {
  const lines = evidence.filter((line) => typeof line === 'string');
  return new KubecredError(code, summary, { fix, evidence: lines, details: { issuer: issuer || undefined } });
}

export function outageError(settings: ClientSettings, evidence: string): KubecredError {
  const fix = 'Check the network, the VPN and --oidc-issuer-url, and try again. A stored login is kept.';
  return oidcError(
    settings,
    'oidc-issuer-unreachable',
    `the issuer ${settings.issuer} is not available`,
    fix,
    evidence,
  );
}

/** The transport's own advice is about a cluster, so only its summary is kept. */
export function connectionError(settings: ClientSettings, error: KubecredError): KubecredError {
  const evidence = `${error.message} [${error.code}]`;
  if (!(error.code in tlsCodes) || error.code === 'tls-timeout') return outageError(settings, evidence);
  const summary = `the issuer ${settings.issuer} could not be verified`;
  const fix = "Give the issuer's CA: --oidc-issuer-ca for login, and --certificate-authority for get-token.";
  return oidcError(settings, 'oidc-issuer-untrusted', summary, fix, evidence);
}

export function invalidIssuerError(settings: ClientSettings, evidence: string, fix?: string): KubecredError {
  const summary = `${settings.issuer} does not answer as an OpenID Connect issuer`;
  const advice = fix ?? 'Check --oidc-issuer-url. It is the part before /.well-known/openid-configuration.';
  return oidcError(settings, 'oidc-issuer-invalid', summary, advice, evidence);
}

export function unsupportedGrantError(settings: ClientSettings, evidence: string): KubecredError {
  const summary = `the issuer does not allow the client ${quote(settings.clientId)} to log in this way`;
  const fix = 'Enable this grant for the client at the issuer, or choose another with --grant-type.';
  return oidcError(settings, 'oidc-grant-unsupported', summary, fix, evidence);
}

export function clientError(settings: ClientSettings, evidence: string): KubecredError {
  const summary = `the issuer does not accept the client ${quote(settings.clientId)}`;
  const fix = 'Check --oidc-client-id. A client that has a secret also needs --oidc-client-secret-file.';
  return oidcError(settings, 'oidc-client-rejected', summary, fix, evidence);
}

export function timeoutError(settings: ClientSettings, evidence: string): KubecredError {
  return oidcError(settings, 'login-timeout', `nobody finished the login at ${settings.issuer}`, LOG_IN, evidence);
}

/** An error of RFC 6749, sections 4.1.2.1 and 5.2. `details.reason` is its `error`. */
export function refusalError(
  settings: ClientSettings,
  reason: string,
  description?: string,
  status?: number,
): KubecredError {
  const said = `It answered: ${printable([reason, description].filter(Boolean).join(': '), 400)}`;
  const describe = (): KubecredError => {
    if (reason === 'invalid_client') return clientError(settings, said);
    if (reason === 'expired_token') return timeoutError(settings, said);
    if (/^(?:server_error|temporarily_unavailable)$/.test(reason)) return outageError(settings, said);
    if (/^(?:unauthorized_client|unsupported_\w+_type)$/.test(reason)) return unsupportedGrantError(settings, said);
    const fix =
      reason === 'invalid_scope'
        ? 'Ask only for scopes that the client is allowed: see --oidc-extra-scope and --oidc-offline-access.'
        : "Try again. If it is refused again, ask the issuer's administrator whether you have access to this client.";
    return oidcError(settings, 'oidc-login-denied', `the issuer ${settings.issuer} refused the login`, fix, said);
  };
  return amend(describe(), { status, details: { reason, message: description } });
}

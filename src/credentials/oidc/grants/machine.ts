// The grants that need no person: client credentials, a CI job's own token, and the exchange of that token.
import * as v from 'valibot';
import { decodeText, parseJson } from '../../../core/encoding.js';
import { hasCode, KubecredError } from '../../../core/error.js';
import { fileProblem, MIB, readLimited } from '../../../core/files.js';
import { envOf, type Host } from '../../../core/host.js';
import { quote } from '../../../core/text.js';
import { parseJwt } from '../../../pki/jwt.js';
import { callService } from '../../http.js';
import { expandPath } from '../../plugin-flags.js';
import { oidcError } from '../errors.js';
import type { Issuer } from '../issuer.js';
import type { OidcSettings } from '../settings.js';
import { TOKEN_SHAPE } from '../store-path.js';
import { requestTokens, type TokenAnswer } from '../token-answer.js';

const TOKEN_TYPE = 'urn:ietf:params:oauth:token-type';
const JOB_FIX =
  'In GitHub Actions, give the job "permissions: id-token: write". Elsewhere, name its token with --job-token-env or --job-token-file.';

export function jobTokenError(settings: OidcSettings, evidence: string, fix = JOB_FIX): KubecredError {
  return oidcError(settings, 'job-token-unavailable', 'the job has no token that can be used', fix, evidence);
}

async function askGitHub(settings: OidcSettings, host: Host, signal: AbortSignal): Promise<string> {
  const url = URL.parse(envOf(host, 'ACTIONS_ID_TOKEN_REQUEST_URL') ?? '');
  const bearer = envOf(host, 'ACTIONS_ID_TOKEN_REQUEST_TOKEN') ?? '';
  if (!url?.protocol.startsWith('http') || !TOKEN_SHAPE.test(bearer)) {
    throw jobTokenError(settings, 'ACTIONS_ID_TOKEN_REQUEST_URL and ACTIONS_ID_TOKEN_REQUEST_TOKEN are not set');
  }
  const audience = settings.jobToken.audience ?? settings.clientId;
  if (audience) url.searchParams.set('audience', audience);
  const request = { method: 'GET', headers: { authorization: `Bearer ${bearer}` }, signal };
  const { status, text } = await callService(url, request, host).catch((error: unknown) => {
    throw error instanceof KubecredError && !signal.aborted
      ? jobTokenError(settings, error.message, 'Run the job again.')
      : error;
  });
  const answer = parseJson(text);
  if (status === 200 && v.is(v.object({ value: v.string() }), answer)) return answer.value;
  throw jobTokenError(settings, `GitHub Actions answered HTTP ${status}, with no token`);
}

/** It is read each time, since the job's runner may replace it. */
export async function loadJobToken(settings: OidcSettings, host: Host, signal: AbortSignal): Promise<string> {
  const { variable, file } = settings.jobToken;
  const checked = (text: string, where: string): string => {
    const token = text.trim();
    if (parseJwt(token) && TOKEN_SHAPE.test(token)) return token;
    throw jobTokenError(settings, `${where} ${token ? 'is not a JWT' : 'is empty or not set'}`);
  };
  if (variable) return checked(envOf(host, variable) ?? '', `The variable ${quote(variable)}`);
  if (!file) return checked(await askGitHub(settings, host, signal), 'The token of GitHub Actions');
  const bytes = await readLimited(expandPath(file, host), MIB).catch((error: unknown) => {
    throw jobTokenError(settings, `Cannot read ${quote(file)}: ${fileProblem(error)}`);
  });
  return checked(decodeText(bytes), `The file ${quote(file)}`);
}

/** RFC 8693. Issuers differ in the parameters that they need, so the extra parameters can replace any. */
export async function exchangeJobToken(issuer: Issuer, signal: AbortSignal): Promise<TokenAnswer> {
  const { settings, host } = issuer;
  const form = {
    grant_type: 'urn:ietf:params:oauth:grant-type:token-exchange',
    subject_token: await loadJobToken(settings, host, signal),
    subject_token_type: `${TOKEN_TYPE}:id_token`,
    requested_token_type: `${TOKEN_TYPE}:${settings.usesAccessToken ? 'access' : 'id'}_token`,
    scope: [...new Set(['openid', ...settings.scopes])].join(' '),
  };
  return requestTokens(issuer, { ...form, ...settings.parameters }, signal);
}

/** RFC 6749, section 4.4. Keycloak gives an ID token only for the scope openid, and Okta refuses that scope here. */
export async function logInAsClient(issuer: Issuer, signal: AbortSignal): Promise<TokenAnswer> {
  const { scopes, parameters } = issuer.settings;
  const request = (names: readonly string[]): Promise<TokenAnswer> => {
    const form = { grant_type: 'client_credentials', ...(names.length > 0 && { scope: names.join(' ') }) };
    return requestTokens(issuer, { ...form, ...parameters }, signal);
  };
  if (scopes.includes('openid')) return request(scopes);
  return request([...scopes, 'openid']).catch((error: unknown) =>
    hasCode(error, 'oidc-login-denied') ? request(scopes) : Promise.reject(error),
  );
}

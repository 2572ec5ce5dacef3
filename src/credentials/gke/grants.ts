// From each kind of credentials file to an access token, with the requests of google/google.go in golang/oauth2.
import { createPrivateKey } from 'node:crypto';
import * as v from 'valibot';
import { ifPossible } from '../../core/files.js';
import { Secret } from '../../core/secret.js';
import { printable } from '../../core/text.js';
import { basicAuthorization } from '../../transport/proxy.js';
import { type CloudContext, invalidError } from '../cloud/context.js';
import { type CloudToken, momentSchema, requestAccessToken, signJwt } from '../cloud/oauth.js';
import { askCloudFor, tokenSchema } from '../cloud/service.js';
import { type ExternalAccount, type GoogleCredentials, REPLACE_FILE, type ServiceAccountKey } from './file.js';
import { loadSubjectToken } from './subject-token.js';

const CLOUD_PLATFORM = 'https://www.googleapis.com/auth/cloud-platform';
/** Without the second, GKE knows a service account by its number, and not by its address. */
export const SCOPES = [CLOUD_PLATFORM, 'https://www.googleapis.com/auth/userinfo.email'];

const TOKEN_URL = 'https://oauth2.googleapis.com/token';
const service = "Google's token service";

function basic(username: string | undefined, password: string | undefined): string | undefined {
  return username && password && basicAuthorization({ username, password: new Secret(password) });
}

/** RFC 7523. */
function fromKey(account: ServiceAccountKey, context: CloudContext): Promise<CloudToken> {
  const key = ifPossible(() => createPrivateKey(account.private_key));
  if (key?.asymmetricKeyType !== 'rsa') {
    const problem = account.private_key.includes('\\n') ? 'has its line breaks escaped twice' : 'is not an RSA key';
    throw invalidError(`the private_key of Google's credentials file ${problem}`, REPLACE_FILE, account.path);
  }
  const url = account.token_uri ?? TOKEN_URL;
  // Google refuses a token from the future, and this clock may be a little fast.
  const iat = Math.floor(context.host.clock.now() / 1000) - 10;
  const claims = {
    iss: account.client_email,
    scope: SCOPES.join(' '),
    aud: account.audience ?? url,
    iat,
    exp: iat + 3600,
  };
  const assertion = signJwt({ alg: 'RS256', typ: 'JWT', kid: account.private_key_id }, claims, key);
  const form = { grant_type: 'urn:ietf:params:oauth:grant-type:jwt-bearer', assertion };
  const fix = `Check that ${printable(account.client_email)} and this key of it are enabled, and this machine's clock.`;
  return requestAccessToken({ service, url, form, fix }, context);
}

interface ServiceAccountImpersonation {
  readonly url: string;
  readonly seconds?: number | null;
  readonly delegates?: readonly string[] | null;
}

async function impersonate(
  caller: CloudToken,
  { url, seconds, delegates }: ServiceAccountImpersonation,
  context: CloudContext,
): Promise<CloudToken> {
  const request = {
    service: "Google's IAM",
    url,
    headers: { authorization: `Bearer ${caller.token.reveal()}` },
    json: { scope: SCOPES, lifetime: `${seconds || 3600}s`, ...(delegates?.length && { delegates }) },
    fix: 'On the service account, give the caller roles/iam.workloadIdentityUser or roles/iam.serviceAccountTokenCreator.',
  };
  const answer = await askCloudFor(v.object({ accessToken: tokenSchema, expireTime: momentSchema }), request, context);
  return { token: new Secret(answer.accessToken), expiresAt: answer.expireTime };
}

/** RFC 8693. */
async function fromExchange(account: ExternalAccount, context: CloudContext): Promise<CloudToken> {
  const { service_account_impersonation_url: target, workforce_pool_user_project: userProject } = account;
  const form = {
    grant_type: 'urn:ietf:params:oauth:grant-type:token-exchange',
    audience: account.audience,
    scope: target ? CLOUD_PLATFORM : SCOPES.join(' '),
    requested_token_type: 'urn:ietf:params:oauth:token-type:access_token',
    subject_token_type: account.subject_token_type,
    subject_token: await loadSubjectToken(account, context),
    options: userProject && !account.client_id ? JSON.stringify({ userProject }) : undefined,
  };
  const request = {
    service,
    url: account.token_url ?? 'https://sts.googleapis.com/v1/token',
    headers: { authorization: basic(account.client_id, account.client_secret) },
    form,
    fix: "Check the issuer, the audience and the condition of the identity pool's provider against the job's token.",
  };
  const federated = await requestAccessToken(request, context);
  const seconds = account.service_account_impersonation?.token_lifetime_seconds;
  return target ? impersonate(federated, { url: target, seconds }, context) : federated;
}

export async function fromCredentials(credentials: GoogleCredentials, context: CloudContext): Promise<CloudToken> {
  if (credentials.type === 'service_account') return fromKey(credentials, context);
  if (credentials.type === 'external_account') return fromExchange(credentials, context);
  if (credentials.type === 'impersonated_service_account') {
    const { source_credentials: source, service_account_impersonation_url: url, delegates, path } = credentials;
    return impersonate(await fromCredentials({ ...source, path }, context), { url, delegates }, context);
  }
  const { client_id, client_secret, refresh_token } = credentials;
  const form = { grant_type: 'refresh_token', refresh_token };
  const request =
    credentials.type === 'authorized_user'
      ? { url: credentials.token_uri ?? TOKEN_URL, form: { ...form, client_id, client_secret } }
      : { url: credentials.token_url, form, headers: { authorization: basic(client_id, client_secret) } };
  const fix = 'Log in to Google again:\n  gcloud auth application-default login';
  return requestAccessToken({ service, ...request, fix }, context);
}

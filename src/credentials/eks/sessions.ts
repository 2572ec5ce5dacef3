// The sessions that `aws sso login` and `aws login` leave in ~/.aws, used and refreshed as botocore does (tokens.py and
// credentials.py). The aws CLI reads the same files, so a refresh keeps their other fields.
import { createHash, createPrivateKey, createPublicKey, randomUUID } from 'node:crypto';
import * as v from 'valibot';
import { formatMoment, formatTime } from '../../core/duration.js';
import { decodeText, parseJson } from '../../core/encoding.js';
import { hasCode, KubecredError } from '../../core/error.js';
import { ifPossible, MIB, readLimited } from '../../core/files.js';
import { envOf } from '../../core/host.js';
import { withLock } from '../../core/lock.js';
import { shellCommand } from '../../core/shell-command.js';
import { quote } from '../../core/text.js';
import { reserveWrite } from '../../core/write.js';
import { signJwt } from '../cloud/oauth.js';
import { askCloudFor, type CloudRequest, tokenSchema } from '../cloud/service.js';
import { expandPath } from '../plugin-flags.js';
import { atPath, locateService } from './endpoints.js';
import { type AwsContext, awsConfigError, credentialsError, type Profile } from './profiles.js';
import type { AwsCredentials } from './signature.js';

interface AwsSession<Stored> {
  readonly file: string;
  readonly schema: v.GenericSchema<unknown, Stored>;
  /** Milliseconds before its end at which it is refreshed. */
  readonly margin: number;
  endOf(stored: Stored): string;
  /** Nothing if it cannot be refreshed. */
  refresherOf(stored: Stored): (() => Promise<Stored>) | undefined;
  /** The error that tells the person to log in again. */
  ended(evidence: string): KubecredError;
}

const RESERVED_BYTES = 64 * 1024;

const text = v.optional(v.string());
const life = v.pipe(v.number(), v.minValue(0), v.maxValue(1e9));
const keys = { accessKeyId: v.string(), secretAccessKey: v.string(), sessionToken: v.string() };

const ssoSchema = v.looseObject({
  accessToken: tokenSchema,
  expiresAt: v.string(),
  refreshToken: text,
  clientId: text,
  clientSecret: text,
});

const loginSchema = v.looseObject({
  accessToken: v.looseObject({ ...keys, expiresAt: v.string() }),
  refreshToken: v.string(),
  clientId: v.string(),
  dpopKey: v.string(),
  signInRegion: text,
});

function endedError(profile: string, words: readonly string[], evidence: string): KubecredError {
  const fix = `Log in to AWS again:\n  ${shellCommand('aws', ...words, '--profile', profile)}`;
  return credentialsError(`the session of the AWS profile ${quote(profile)} gave no credentials`, fix, evidence);
}

/** A session that is still valid stays in use, whatever becomes of its refresh. */
async function loadSession<Stored>(session: AwsSession<Stored>, { host, signal }: AwsContext): Promise<Stored> {
  const { file } = session;
  const read = async (): Promise<Stored> => {
    const bytes = await readLimited(file, MIB).catch(() => undefined);
    const parsed = v.safeParse(session.schema, bytes && parseJson(decodeText(bytes)));
    if (parsed.success) return parsed.output;
    throw session.ended(`Its file ${file} ${bytes ? 'is damaged' : 'cannot be read'}`);
  };
  // Early versions of the aws CLI wrote UTC in place of Z.
  const endOf = (stored: Stored): number => Date.parse(session.endOf(stored).replace(/UTC$/, 'Z')) || 0;
  const dueRefresh = (stored: Stored): (() => Promise<Stored>) | undefined =>
    endOf(stored) - host.clock.now() < session.margin ? session.refresherOf(stored) : undefined;
  const refreshAndSave = async (): Promise<Stored> => {
    const latest = await read();
    const refresh = dueRefresh(latest);
    if (!refresh) return latest;
    const space = reserveWrite(file, RESERVED_BYTES, 0o600);
    try {
      const next = await refresh();
      space.commit(JSON.stringify(next));
      return next;
    } finally {
      space.release();
    }
  };

  let stored = await read();
  try {
    if (dueRefresh(stored)) stored = await withLock(file, refreshAndSave, signal);
  } catch (error) {
    if (!(error instanceof KubecredError) || signal.aborted) throw error;
    if (endOf(stored) > host.clock.now()) return stored;
    throw hasCode(error, 'cloud-login-refused') ? session.ended(error.evidence.join(' ')) : error;
  }
  if (endOf(stored) > host.clock.now()) return stored;
  throw session.ended(`It expired ${formatMoment(new Date(endOf(stored)), host.clock.now())}`);
}

/** A refresh token may work only once. So once it is sent, the answer is waited for even if the caller has left. */
function spendRefreshToken<Schema extends v.GenericSchema>(
  schema: Schema,
  request: CloudRequest,
  { host, signal }: AwsContext,
): Promise<v.InferOutput<Schema>> {
  signal.throwIfAborted();
  return askCloudFor(schema, request, { host, signal: new AbortController().signal });
}

function endAfter({ host }: AwsContext, seconds: number): string {
  return formatTime(host.clock.now() + seconds * 1000);
}

async function refreshSso(
  stored: v.InferOutput<typeof ssoSchema>,
  region: string,
  aws: AwsContext,
): Promise<typeof stored> {
  const { clientId, clientSecret, refreshToken } = stored;
  const request = {
    service: 'AWS IAM Identity Center',
    ...atPath(locateService(aws, 'sso_oidc', region), '/token'),
    json: { grantType: 'refresh_token', clientId, clientSecret, refreshToken },
    fix: 'Log in to AWS again.',
  };
  const schema = v.object({ accessToken: tokenSchema, expiresIn: life, refreshToken: v.nullish(v.string()) });
  const answer = await spendRefreshToken(schema, request, aws);
  return {
    ...stored,
    accessToken: answer.accessToken,
    expiresAt: endAfter(aws, answer.expiresIn),
    refreshToken: answer.refreshToken ?? refreshToken,
  };
}

/** A role of IAM Identity Center. */
export async function fromSso(aws: AwsContext, { name, values }: Profile): Promise<AwsCredentials> {
  const { sso_account_id: account, sso_role_name: role, sso_session: sessionName } = values;
  const { sso_start_url: startUrl, sso_region: region } = {
    ...values,
    ...aws.section('sso-session', sessionName ?? ''),
  };
  if (!startUrl || !region || !account || !role) {
    const fix =
      'It needs sso_account_id and sso_role_name, and sso_start_url and sso_region there or in its sso-session.';
    throw awsConfigError(`the AWS profile ${quote(name)} is incomplete`, fix, aws.files.config);
  }
  const ended = (evidence: string): KubecredError => endedError(name, ['sso', 'login'], evidence);
  const key = createHash('sha1').update(sessionName ?? startUrl);
  const { accessToken } = await loadSession(
    {
      file: expandPath(`~/.aws/sso/cache/${key.digest('hex')}.json`, aws.host),
      schema: ssoSchema,
      margin: 15 * 60_000,
      endOf: ({ expiresAt }) => expiresAt,
      refresherOf: (stored) => (sessionName && stored.refreshToken ? () => refreshSso(stored, region, aws) : undefined),
      ended,
    },
    aws,
  );
  const request = {
    service: 'AWS IAM Identity Center',
    ...atPath(locateService(aws, 'sso', region), '/federation/credentials'),
    query: { role_name: role, account_id: account },
    headers: { 'x-amz-sso_bearer_token': accessToken },
    fix: `Check that you have the role ${quote(role)} in the account ${quote(account)}.`,
  };
  const schema = v.object({ roleCredentials: v.object({ ...keys, expiration: v.number() }) });
  const { roleCredentials } = await askCloudFor(schema, request, aws).catch((error: unknown) => {
    throw hasCode(error, 'cloud-login-refused') && error.details.status === 401
      ? ended(error.evidence.join(' '))
      : error;
  });
  return { ...roleCredentials, expiration: new Date(roleCredentials.expiration) };
}

/** The refresh token is bound to a key, as in RFC 9449. */
async function refreshLogin(
  stored: v.InferOutput<typeof loginSchema>,
  ended: (evidence: string) => KubecredError,
  aws: AwsContext,
): Promise<typeof stored> {
  const key = ifPossible(() => createPrivateKey(stored.dpopKey));
  if (key?.asymmetricKeyType !== 'ec') throw ended('Its key is damaged');
  const place = atPath(locateService(aws, 'signin', stored.signInRegion), '/v1/token');
  const header = { typ: 'dpop+jwt', alg: 'ES256', jwk: createPublicKey(key).export({ format: 'jwk' }) } as const;
  const claims = { htm: 'POST', htu: place.url.href, iat: Math.floor(aws.host.clock.now() / 1000), jti: randomUUID() };
  const request = {
    service: 'AWS Sign-In',
    ...place,
    headers: { dpop: signJwt(header, claims, key) },
    json: { clientId: stored.clientId, refreshToken: stored.refreshToken, grantType: 'refresh_token' },
    fix: 'Log in to AWS again.',
  };
  const schema = v.object({ accessToken: v.object(keys), expiresIn: life, refreshToken: v.string() });
  const { accessToken, expiresIn, refreshToken } = await spendRefreshToken(schema, request, aws);
  const expiresAt = endAfter(aws, expiresIn);
  return { ...stored, accessToken: { ...stored.accessToken, ...accessToken, expiresAt }, refreshToken };
}

/** The console session of `aws login`. */
export async function fromLogin(aws: AwsContext, { name, values }: Profile): Promise<AwsCredentials> {
  const ended = (evidence: string): KubecredError => endedError(name, ['login'], evidence);
  const folder = envOf(aws.host, 'AWS_LOGIN_CACHE_DIRECTORY') ?? '~/.aws/login/cache';
  const key = createHash('sha256').update(values.login_session ?? '');
  const { accessToken } = await loadSession(
    {
      file: expandPath(`${folder}/${key.digest('hex')}.json`, aws.host),
      schema: loginSchema,
      margin: 5 * 60_000,
      endOf: (stored) => stored.accessToken.expiresAt,
      refresherOf: (stored) => () => refreshLogin(stored, ended, aws),
      ended,
    },
    aws,
  );
  return { ...accessToken, expiration: new Date(accessToken.expiresAt) };
}

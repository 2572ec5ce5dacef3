// AWS credentials that come from outside the settings files: a program, single sign-on, a container or an instance.
import { devNull } from 'node:os';
import type { DefaultProviderInit } from '@aws-sdk/credential-provider-node';
import * as v from 'valibot';
import { formatDuration } from '../../core/duration.js';
import { parseJson } from '../../core/encoding.js';
import { KubecredError, systemCode } from '../../core/error.js';
import { envOf } from '../../core/host.js';
import { redact } from '../../core/redact.js';
import { printable, quote, shellCommand } from '../../core/text.js';
import { abortable } from '../../core/wait.js';
import { secretValues } from '../exec/call.js';
import { splitCommand } from '../plugin-flags.js';
import { type AwsContext, awsConfigError, type Profile } from './profiles.js';
import type { AwsCredentials } from './sts.js';

const processSchema = v.object({
  Version: v.literal(1),
  AccessKeyId: v.string(),
  SecretAccessKey: v.string(),
  SessionToken: v.nullish(v.string()),
  Expiration: v.nullish(v.string()),
});

const SESSION_VARIABLES =
  /^(?:HOME|USERPROFILE|AWS_LOGIN_CACHE_DIRECTORY|AWS_ENDPOINT_URL(?:_SSO|_SSO_OIDC|_SIGNIN)?)$/;
const PLATFORM_VARIABLES = /^AWS_(?:CONTAINER_|EC2_METADATA_SERVICE_)/;

export function unsupportedError(summary: string): KubecredError {
  return new KubecredError('eks-unsupported', summary, {
    fix: 'Use a stanza that runs the aws CLI, or export credentials as AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN.',
  });
}

export function credentialsError(summary: string, fix: string, evidence?: string): KubecredError {
  return new KubecredError('eks-credentials-failed', summary, {
    evidence: evidence ? [printable(evidence, 400)] : [],
    fix,
  });
}

/** A profile's `credential_process`, within the limits of an exec plugin. As in the aws CLI, no shell is involved. */
export async function fromProcess(aws: AwsContext, { name, values }: Profile): Promise<AwsCredentials> {
  const { host, signal, limits } = aws;
  const { DEFAULT_TIMEOUT_MS, runProcess } = await import('../exec/process.js');
  const { timeout = DEFAULT_TIMEOUT_MS, background = false, unref } = limits;
  const failed = (outcome: string, stderr = ''): KubecredError => {
    const said = redact(stderr, secretValues(Object.entries(host.env)))
      .trim()
      .split('\n')
      .at(-1);
    const summary = `the credential_process of the AWS profile ${quote(name)} ${outcome}`;
    return credentialsError(summary, 'Run it by hand to see why.', said && `It said: ${said}`);
  };
  const [file = '', ...args] = splitCommand(values.credential_process ?? '', host);
  const options = { host, env: host.env, interactive: false, background, unref, timeout, signal };
  const result = await runProcess({ file, args }, options).catch((error: unknown) => {
    throw failed(`failed (${systemCode(error)})`);
  });
  signal.throwIfAborted();
  if (result.end === 'timeout') throw failed(`ran past its time limit of ${formatDuration(timeout)}`, result.stderr);
  if (result.code !== 0) throw failed(`failed (${result.code ?? result.signal})`, result.stderr);
  const answer = parseJson(result.stdout.toString());
  if (!v.is(processSchema, answer)) throw failed('printed no credentials', result.stderr);
  return {
    accessKeyId: answer.AccessKeyId,
    secretAccessKey: answer.SecretAccessKey,
    sessionToken: answer.SessionToken ?? undefined,
    expiration: answer.Expiration ? new Date(answer.Expiration) : undefined,
  };
}

/**
 * Resolves with the SDK's message if it finds no credentials. It takes the variables in `reads` from process.env,
 * whatever it is told. Where those are not the host's, it would choose someone else.
 */
async function askSdk(
  { host, signal }: AwsContext,
  reads: RegExp,
  options: DefaultProviderInit,
): Promise<AwsCredentials | string> {
  const names = Object.keys({ ...host.env, ...process.env }).filter((name) => reads.test(name));
  const differing = names.find((name) => (host.env[name] ?? '') !== (process.env[name] ?? ''));
  if (differing)
    throw unsupportedError(`these AWS credentials depend on ${differing}, which cannot be set for one login alone`);
  const { defaultProvider } = await import('@aws-sdk/credential-provider-node');
  const quiet = (): void => {};
  const logger = { debug: quiet, info: quiet, warn: quiet, error: quiet };
  const provide = defaultProvider({ ...options, logger, ignoreCache: true, webIdentityTokenFile: '' });
  return abortable(
    provide().catch((error: unknown) => (error instanceof Error ? error.message : '')),
    signal,
  );
}

/** The session that `aws sso login` or `aws login` has left in ~/.aws. The SDK refreshes it. */
export async function fromSession(
  aws: AwsContext,
  { name, values }: Profile,
  kind: 'sso' | 'login',
): Promise<AwsCredentials> {
  const { sso_start_url: ssoStartUrl, sso_region: ssoRegion } = {
    ...values,
    ...aws.section('sso-session', values.sso_session ?? ''),
  };
  const { sso_account_id: ssoAccountId, sso_role_name: ssoRoleName, sso_session: ssoSession } = values;
  if (kind === 'sso' && !(ssoStartUrl && ssoRegion && ssoAccountId && ssoRoleName)) {
    const fix =
      'It needs sso_account_id and sso_role_name, and sso_start_url and sso_region there or in its sso-session.';
    throw awsConfigError(`the AWS profile ${quote(name)} is incomplete`, fix, aws.files.config);
  }
  // For such a profile the SDK would choose differently from the aws CLI.
  if (kind === 'login' && (values.credential_process || values.aws_access_key_id || values.role_arn)) {
    throw unsupportedError(`the AWS profile ${quote(name)} has a login_session beside other credentials`);
  }
  const sso = kind === 'sso' && { ssoStartUrl, ssoRegion, ssoAccountId, ssoRoleName, ssoSession };
  const files = { filepath: aws.files.credentials, configFilepath: aws.files.config };
  const found = await askSdk(aws, SESSION_VARIABLES, { profile: name, ...files, ...sso });
  if (typeof found !== 'string') return found;
  const logIn = shellCommand('aws', ...(sso ? ['sso'] : []), 'login', '--profile', name);
  throw credentialsError(
    `the session of the AWS profile ${quote(name)} gave no credentials`,
    `Log in to AWS again:\n  ${logIn}`,
    found,
  );
}

/** The role of an ECS task, an EKS pod identity or an EC2 instance. Nothing if this machine has none. */
export async function fromPlatform(aws: AwsContext): Promise<AwsCredentials | undefined> {
  const { host } = aws;
  const inContainer =
    envOf(host, 'AWS_CONTAINER_CREDENTIALS_RELATIVE_URI') ?? envOf(host, 'AWS_CONTAINER_CREDENTIALS_FULL_URI');
  if (!inContainer && envOf(host, 'AWS_EC2_METADATA_DISABLED')?.toLowerCase() === 'true') return undefined;
  // A profile that does not exist makes the SDK skip the sources that have been tried here.
  const found = await askSdk(aws, PLATFORM_VARIABLES, { profile: 'none', filepath: devNull, configFilepath: devNull });
  if (typeof found !== 'string') return found;
  if (!inContainer) return undefined;
  const fix = "Check the task's or the pod's role, and the agent that serves its credentials.";
  throw credentialsError('the container has no AWS credentials', fix, found);
}

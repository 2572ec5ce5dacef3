// AWS credentials that come from outside the settings files: a program, single sign-on, a container or an instance.
import { devNull } from 'node:os';
import type { DefaultProviderInit } from '@aws-sdk/credential-provider-node';
import * as v from 'valibot';
import { parseJson } from '../../core/encoding.js';
import { KubecredError } from '../../core/error.js';
import { envOf } from '../../core/host.js';
import { redact } from '../../core/redact.js';
import { printable, quote, shellCommand } from '../../core/text.js';
import { abortable } from '../../core/wait.js';
import { splitCommand } from '../plugin-flags.js';
import { type AwsContext, awsConfigError, type Profile } from './profiles.js';
import type { AwsCredentials } from './sts.js';

const PROCESS_TIMEOUT_MS = 3 * 60_000;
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

/** A profile's `credential_process`. As in the aws CLI, no shell is involved. */
export function fromProcess({ host, signal }: AwsContext, { name, values }: Profile): Promise<AwsCredentials> {
  const [command = '', ...args] = splitCommand(values.credential_process ?? '', host);
  const options = { env: host.env, cwd: host.cwd, signal, timeout: PROCESS_TIMEOUT_MS };
  const known = Object.entries(host.env).flatMap(([key, value]) => (/secret|token|passw/i.test(key) && value) || []);
  return new Promise((resolve, reject) => {
    const child = process
      .getBuiltinModule('node:child_process')
      .execFile(command, args, options, (error, stdout, stderr) => {
        const answer = parseJson(stdout);
        if (!error && v.is(processSchema, answer)) {
          const {
            AccessKeyId: accessKeyId,
            SecretAccessKey: secretAccessKey,
            SessionToken: token,
            Expiration: end,
          } = answer;
          return resolve({
            accessKeyId,
            secretAccessKey,
            sessionToken: token ?? undefined,
            expiration: end ? new Date(end) : undefined,
          });
        }
        const outcome = error ? `failed (${error.code ?? error.signal})` : 'printed no credentials';
        const summary = `the credential_process of the AWS profile ${quote(name)} ${outcome}`;
        const said = redact(stderr, known).trim().split('\n').at(-1);
        reject(
          signal.aborted
            ? signal.reason
            : credentialsError(summary, 'Run it by hand to see why.', said && `It said: ${said}`),
        );
      });
    child.stdin?.end();
  });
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

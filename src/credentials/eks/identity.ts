// The order of botocore/credentials.py in version 2 of the aws CLI. The JavaScript SDK has another: it prefers
// AWS_PROFILE to keys in the environment, and goes on to the instance's role when a profile is missing.
import * as v from 'valibot';
import { decodeText, parseJson } from '../../core/encoding.js';
import { KubecredError } from '../../core/error.js';
import { fileProblem, MIB, readLimited } from '../../core/files.js';
import { envOf } from '../../core/host.js';
import { quote } from '../../core/text.js';
import { runCredentialProgram } from '../cloud/program.js';
import { expandPath, splitCommand } from '../plugin-flags.js';
import { fromContainer, fromInstance } from './platform.js';
import { type AwsContext, awsConfigError, credentialsError, type Profile, type Section } from './profiles.js';
import { fromLogin, fromSso } from './sessions.js';
import type { AwsCredentials } from './signature.js';
import { assumeRole } from './sts.js';

type Found = AwsCredentials | undefined;

const processSchema = v.object({
  Version: v.literal(1),
  AccessKeyId: v.string(),
  SecretAccessKey: v.string(),
  SessionToken: v.nullish(v.string()),
  Expiration: v.nullish(v.string()),
});

function unsupportedError(summary: string): KubecredError {
  return new KubecredError('eks-unsupported', summary, {
    fix: 'Use a stanza that runs the aws CLI, or export credentials as AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN.',
  });
}

function missingError(evidence: string): KubecredError {
  return new KubecredError('eks-credentials-missing', 'there are no AWS credentials', {
    evidence: [evidence],
    fix: 'Choose a profile with AWS_PROFILE, set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or give this workload a role.',
  });
}

function keysIn(values: Section, where: string): Found {
  const { aws_access_key_id: accessKeyId, aws_secret_access_key: secretAccessKey } = values;
  if (!accessKeyId) return undefined;
  if (!secretAccessKey)
    throw awsConfigError(`${where} has an AWS access key id without its secret`, 'Set both, or neither.');
  return {
    accessKeyId,
    secretAccessKey,
    sessionToken: values.aws_security_token || values.aws_session_token || undefined,
  };
}

function fromEnvironment({ host }: AwsContext): Found {
  const names = ['aws_access_key_id', 'aws_secret_access_key', 'aws_security_token', 'aws_session_token'];
  const keys = keysIn(
    Object.fromEntries(names.map((name) => [name, envOf(host, name.toUpperCase())])),
    'the environment',
  );
  const end = envOf(host, 'AWS_CREDENTIAL_EXPIRATION');
  return keys && { ...keys, expiration: end ? new Date(end) : undefined };
}

function fromProcess(aws: AwsContext, { name, values }: Profile): Promise<AwsCredentials> {
  const parse = (stdout: string): Found => {
    const answer = parseJson(stdout);
    if (!v.is(processSchema, answer)) return undefined;
    return {
      accessKeyId: answer.AccessKeyId,
      secretAccessKey: answer.SecretAccessKey,
      sessionToken: answer.SessionToken ?? undefined,
      expiration: answer.Expiration ? new Date(answer.Expiration) : undefined,
    };
  };
  return runCredentialProgram(splitCommand(values.credential_process ?? '', aws.host), aws, parse, (outcome, said) => {
    const summary = `the credential_process of the AWS profile ${quote(name)} ${outcome}`;
    return credentialsError(summary, 'Run it by hand to see why.', said && `It said: ${said}`);
  });
}

function assumesRole({ values }: Profile): boolean {
  return values.role_arn !== undefined && values.web_identity_token_file === undefined;
}

async function fromWebIdentity(aws: AwsContext, { values }: Profile, readsEnv: boolean): Promise<Found> {
  const setting = (name: string): string | undefined =>
    (readsEnv && envOf(aws.host, `AWS_${name.toUpperCase()}`)) || values[name];
  const [file, RoleArn] = [setting('web_identity_token_file'), setting('role_arn')];
  if (!file) return undefined;
  if (!RoleArn)
    throw awsConfigError('a web identity token is set without a role', 'Set AWS_ROLE_ARN, or role_arn in the profile.');
  const bytes = await readLimited(expandPath(file, aws.host), MIB).catch((error: unknown) => {
    const fix = 'Check AWS_WEB_IDENTITY_TOKEN_FILE, or web_identity_token_file in the profile.';
    throw credentialsError(`cannot read the web identity token ${quote(file)}: ${fileProblem(error)}`, fix);
  });
  const WebIdentityToken = decodeText(bytes).trim();
  return assumeRole(aws, undefined, { RoleArn, RoleSessionName: setting('role_session_name'), WebIdentityToken });
}

/** What a profile has of its own, without assuming its `role_arn`. */
async function fromProfile(aws: AwsContext, profile: Profile, readsEnv: boolean): Promise<Found> {
  const { name, values, inCredentialsFile } = profile;
  const where = `the AWS profile ${quote(name)}`;
  const usesSso = values.sso_account_id ?? values.sso_role_name;
  const kinds = [values.web_identity_token_file, usesSso, values.aws_access_key_id, values.credential_process];
  if (aws.settings.likeGoSdk && kinds.filter(Boolean).length > 1)
    throw unsupportedError(`${where} has several kinds of credentials`);
  return (
    (await fromWebIdentity(aws, profile, readsEnv)) ??
    (usesSso ? await fromSso(aws, profile) : undefined) ??
    keysIn(inCredentialsFile, where) ??
    (values.login_session ? await fromLogin(aws, profile) : undefined) ??
    (values.credential_process ? await fromProcess(aws, profile) : undefined) ??
    keysIn(values, where)
  );
}

async function callerOf(aws: AwsContext, { name, values }: Profile, visited: readonly string[]): Promise<Found> {
  const invalid = (problem: string): KubecredError =>
    awsConfigError(
      `the AWS profile ${quote(name)} ${problem}`,
      'Correct its source_profile or credential_source.',
      aws.files.config,
    );
  const { source_profile: sourceName = '', credential_source: kind = '' } = values;
  if (Boolean(sourceName) === Boolean(kind)) throw invalid('needs exactly one source for its role');
  if (/^Environment$/i.test(kind)) return fromEnvironment(aws);
  if (/^EcsContainer$/i.test(kind)) return fromContainer(aws);
  if (/^Ec2InstanceMetadata$/i.test(kind)) return fromInstance(aws);
  const source = aws.profileNamed(sourceName);
  if (!source.exists) throw invalid(`has the source ${quote(sourceName || kind)}, which does not exist`);
  const hasKeys = source.values.aws_access_key_id !== undefined;
  if (visited.includes(source.name) && !(source.name === name && hasKeys))
    throw invalid('is part of a loop of source profiles');
  return hasKeys || !assumesRole(source) ? fromProfile(aws, source, false) : fromRole(aws, source, visited);
}

async function fromRole(aws: AwsContext, profile: Profile, visited: readonly string[] = []): Promise<AwsCredentials> {
  const { name, values } = profile;
  if (values.mfa_serial)
    throw unsupportedError(`the AWS profile ${quote(name)} needs an MFA code, which kubecred does not ask for`);
  const caller = await callerOf(aws, profile, [...visited, name]);
  if (!caller) throw missingError(`The source of the profile ${quote(name)} has none`);
  return assumeRole(aws, caller, {
    RoleArn: values.role_arn ?? '',
    RoleSessionName: values.role_session_name,
    ExternalId: values.external_id,
    DurationSeconds: values.duration_seconds,
  });
}

/** The credentials that sign the token. */
export async function resolveIdentity(aws: AwsContext): Promise<AwsCredentials> {
  const { settings, profile, host } = aws;
  const readsEnv = settings.profile === undefined;
  const keys = readsEnv ? fromEnvironment(aws) : undefined;
  if (!keys && settings.likeGoSdk && assumesRole(profile) && envOf(host, 'AWS_WEB_IDENTITY_TOKEN_FILE')) {
    throw unsupportedError(
      `both AWS_WEB_IDENTITY_TOKEN_FILE and the role of the AWS profile ${quote(profile.name)} are set`,
    );
  }
  const own =
    keys ??
    (await (assumesRole(profile) ? fromRole(aws, profile) : fromProfile(aws, profile, readsEnv))) ??
    (await fromContainer(aws)) ??
    (await fromInstance(aws));
  if (!own)
    throw missingError(
      `None are in the environment, in the profile ${quote(profile.name)}, or from a container or an instance`,
    );
  if (!settings.roleArn) return own;
  const RoleSessionName = settings.roleSessionName ?? (settings.likeGoSdk ? undefined : 'EKSGetTokenAuth');
  return assumeRole(aws, own, { RoleArn: settings.roleArn, RoleSessionName, ExternalId: settings.externalId });
}

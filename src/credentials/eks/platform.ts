// The role of an ECS task, an EKS pod identity or an EC2 instance, found as in botocore's utils.py.
import * as v from 'valibot';
import { hasCode, ignoring } from '../../core/error.js';
import { envOf } from '../../core/host.js';
import { addressOf, isLoopback } from '../../transport/address.js';
import { type CloudContext, readCredentialFile } from '../cloud/context.js';
import { momentSchema } from '../cloud/oauth.js';
import { askCloud, askCloudFor, type CloudRequest } from '../cloud/service.js';
import { type AwsContext, awsConfigError, awsSetting, credentialsError } from './profiles.js';
import type { AwsCredentials } from './signature.js';

const CONTAINER_HOSTS = ['169.254.170.2', '169.254.170.23', 'fd00:ec2::23'];

export const INSTANCE_METADATA = {
  service: "EC2's metadata service",
  isDirect: true,
  timeout: 2000,
  fix: "Check the instance's role.",
} as const;

const roleSchema = v.object({
  AccessKeyId: v.string(),
  SecretAccessKey: v.string(),
  Token: v.optional(v.string()),
  Expiration: v.optional(momentSchema),
});

async function requestRole(request: CloudRequest, context: CloudContext): Promise<AwsCredentials> {
  const role = await askCloudFor(roleSchema, request, context);
  return {
    accessKeyId: role.AccessKeyId,
    secretAccessKey: role.SecretAccessKey,
    sessionToken: role.Token,
    expiration: role.Expiration,
  };
}

/** Nothing outside a container that is given credentials. */
export async function fromContainer(context: CloudContext): Promise<AwsCredentials | undefined> {
  const { host } = context;
  const relative = envOf(host, 'AWS_CONTAINER_CREDENTIALS_RELATIVE_URI');
  const written = relative
    ? `http://${CONTAINER_HOSTS[0]}${relative}`
    : envOf(host, 'AWS_CONTAINER_CREDENTIALS_FULL_URI');
  if (!written) return undefined;
  const url = URL.parse(written);
  const hostname = url ? addressOf(url).hostname : '';
  if (!url || !(url.protocol === 'https:' || isLoopback(hostname) || CONTAINER_HOSTS.includes(hostname))) {
    const fix = `Use https, a loopback address, or one of ${CONTAINER_HOSTS.join(', ')}.`;
    throw awsConfigError("the address of the container's AWS credentials is not allowed", fix);
  }
  const fix = "Check the task's or the pod's role, and the agent that serves its credentials.";
  const file = envOf(host, 'AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE');
  const authorization = file
    ? await readCredentialFile("the container's token", file, fix, host)
    : envOf(host, 'AWS_CONTAINER_AUTHORIZATION_TOKEN');
  const request = {
    service: "the container's credentials service",
    url,
    headers: { authorization },
    isDirect: true,
    fix,
  };
  return requestRole(request, context).catch((error: unknown) => {
    if (!hasCode(error, 'cloud-login-refused', 'cloud-unreachable')) throw error;
    throw credentialsError('the container has no AWS credentials', fix, error.evidence.join(' '));
  });
}

/** The header that version 2 of the metadata service needs. */
export async function openMetadataSession(url: string, context: CloudContext): Promise<Record<string, string>> {
  const headers = { 'x-aws-ec2-metadata-token-ttl-seconds': '300' };
  const { text } = await askCloud({ ...INSTANCE_METADATA, method: 'PUT', url, headers }, context);
  return { 'x-aws-ec2-metadata-token': text };
}

/** `url` is that of the list of the instance's roles, which has one entry. */
export async function fromInstanceRole(
  url: string,
  headers: Readonly<Record<string, string>> | undefined,
  context: CloudContext,
): Promise<AwsCredentials> {
  const { text: role } = await askCloud({ ...INSTANCE_METADATA, url, headers }, context);
  return requestRole({ ...INSTANCE_METADATA, url: `${url.replace(/\/$/, '')}/${role.trim()}`, headers }, context);
}

/** Nothing if this machine has no role. */
export async function fromInstance(aws: AwsContext): Promise<AwsCredentials | undefined> {
  if (envOf(aws.host, 'AWS_EC2_METADATA_DISABLED')?.toLowerCase() === 'true') return undefined;
  const isIpv6 = awsSetting(aws, 'ec2_metadata_service_endpoint_mode')?.toLowerCase() === 'ipv6';
  const usual = isIpv6 ? 'http://[fd00:ec2::254]' : 'http://169.254.169.254';
  const base = `${(awsSetting(aws, 'ec2_metadata_service_endpoint') ?? usual).replace(/\/$/, '')}/latest`;
  const unavailable = ignoring('cloud-login-refused', 'cloud-unreachable');
  // In a container, the answer with a session's token may have one hop too few. Version 1 needs no token.
  const headers = await openMetadataSession(`${base}/api/token`, aws).catch(unavailable);
  if (!headers && awsSetting(aws, 'ec2_metadata_v1_disabled')?.toLowerCase() === 'true') return undefined;
  return fromInstanceRole(`${base}/meta-data/iam/security-credentials/`, headers, aws).catch(unavailable);
}

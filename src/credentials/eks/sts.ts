import { KubecredError } from '../../core/error.js';
import { redact } from '../../core/redact.js';
import { printable, quote } from '../../core/text.js';
import { callService } from '../http.js';
import { locateService } from './endpoints.js';
import type { AwsContext } from './profiles.js';
import { type AwsCredentials, signHeaders } from './signature.js';

/** Calls AssumeRole, or without `caller` AssumeRoleWithWebIdentity. */
export async function assumeRole(
  aws: AwsContext,
  caller: AwsCredentials | undefined,
  parameters: { readonly RoleArn: string } & Readonly<Record<string, string | undefined>>,
): Promise<AwsCredentials> {
  const { host, signal } = aws;
  const { url, region, certificateAuthority } = locateService(aws, 'sts');
  const given = Object.entries(parameters).filter((entry): entry is [string, string] => entry[1] !== undefined);
  const action = caller ? 'AssumeRole' : 'AssumeRoleWithWebIdentity';
  const defaults = { Action: action, Version: '2011-06-15', RoleSessionName: `kubecred-${host.clock.now()}` };
  const form = String(new URLSearchParams({ ...defaults, ...Object.fromEntries(given) }));
  const plain = { 'content-type': 'application/x-www-form-urlencoded; charset=utf-8' };
  const request = { method: 'POST', url, region, headers: plain, body: form, now: host.clock.now() } as const;
  const headers = caller ? await signHeaders(request, caller) : plain;
  const unavailable = (evidence: string): KubecredError =>
    new KubecredError('eks-sts-unreachable', `AWS STS at ${url.host} is not available`, {
      evidence: [evidence],
      fix: 'Check the region, the network, HTTPS_PROXY and AWS_CA_BUNDLE, and try again.',
    });
  host.onEvent?.({ step: 'credential', message: `assuming the role ${printable(parameters.RoleArn)}` });
  const { status, text } = await callService(
    url,
    { method: 'POST', headers, body: Buffer.from(form), signal, certificateAuthority },
    host,
  ).catch((error: unknown) => {
    throw error instanceof KubecredError && !signal.aborted ? unavailable(error.message) : error;
  });
  const field = (name: string): string => new RegExp(`<${name}>([^<]*)</`).exec(text)?.[1]?.trim() ?? '';
  const [accessKeyId, secretAccessKey, reason] = [field('AccessKeyId'), field('SecretAccessKey'), field('Code')];
  if (status === 200 && accessKeyId && secretAccessKey) {
    return {
      accessKeyId,
      secretAccessKey,
      sessionToken: field('SessionToken'),
      expiration: new Date(field('Expiration')),
    };
  }
  if (status >= 500 || !reason || reason === 'Throttling') throw unavailable(`It answered HTTP ${status}`);
  const message = redact(field('Message'), [caller?.sessionToken ?? '', parameters.WebIdentityToken ?? '']);
  throw new KubecredError('eks-role-refused', `AWS does not let you assume the role ${quote(parameters.RoleArn)}`, {
    evidence: [`It answered: ${reason}: ${printable(message, 400)}`],
    details: { status, reason, message },
    fix: "Check the role's trust policy, that your own AWS credentials are current, and this machine's clock.",
  });
}

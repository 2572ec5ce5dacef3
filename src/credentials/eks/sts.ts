import { type BinaryLike, createHash, createHmac } from 'node:crypto';
import type { SignatureV4 } from '@smithy/signature-v4';
import { KubecredError } from '../../core/error.js';
import { envOf } from '../../core/host.js';
import { redact } from '../../core/redact.js';
import { printable, quote } from '../../core/text.js';
import { expandPath } from '../plugin-flags.js';
import { type AwsContext, awsConfigError, awsSetting } from './profiles.js';

export interface AwsCredentials {
  readonly accessKeyId: string;
  readonly secretAccessKey: string;
  readonly sessionToken?: string;
  readonly expiration?: Date;
}

/** By the start of a region's name: its domain, and the one with IPv6. From botocore's partitions.json. */
const PARTITIONS: readonly (readonly [prefix: string, domain: string, dualStack: string])[] = [
  ['cn-', 'amazonaws.com.cn', 'api.amazonwebservices.com.cn'],
  ['eusc-', 'amazonaws.eu', 'api.amazonwebservices.eu'],
  ['us-iso-', 'c2s.ic.gov', 'api.aws.ic.gov'],
  ['us-isob-', 'sc2s.sgov.gov', 'api.aws.scloud'],
  ['eu-isoe-', 'cloud.adc-e.uk', 'api.cloud-aws.adc-e.uk'],
  ['us-isof-', 'csp.hci.ic.gov', 'api.aws.hci.ic.gov'],
];

function endpointOverride(aws: AwsContext): string | undefined {
  const { host, profile } = aws;
  if (awsSetting(aws, 'ignore_configured_endpoint_urls')?.toLowerCase() === 'true') return undefined;
  const ofService = aws.section('services', profile.values.services ?? '')?.['sts.endpoint_url'];
  return (
    envOf(host, 'AWS_ENDPOINT_URL_STS') ?? envOf(host, 'AWS_ENDPOINT_URL') ?? ofService ?? profile.values.endpoint_url
  );
}

/** Where STS is, and the region that signatures for it name. */
export function locateSts(aws: AwsContext): { url: URL; region: string } {
  const { settings, host, profile } = aws;
  const named =
    settings.region ?? envOf(host, 'AWS_REGION') ?? envOf(host, 'AWS_DEFAULT_REGION') ?? profile.values.region;
  const isGlobal = !named || named === 'aws-global';
  const region = isGlobal ? 'us-east-1' : named;
  if (!/^[a-z\d][a-z\d-]{0,62}$/i.test(region))
    throw awsConfigError(`${quote(region)} is not an AWS region`, 'Write it like eu-west-1.');
  const override = endpointOverride(aws);
  if (override) {
    const url = URL.parse(override);
    if (url?.protocol.startsWith('http')) return { url, region };
    throw awsConfigError(
      'the endpoint URL that is set for STS is not valid',
      'Check AWS_ENDPOINT_URL_STS, AWS_ENDPOINT_URL and endpoint_url.',
    );
  }
  const [fips, dualStack] = ['use_fips_endpoint', 'use_dualstack_endpoint'].map(
    (name) => awsSetting(aws, name)?.toLowerCase() === 'true',
  );
  const [, plain = 'amazonaws.com', dual = 'api.aws'] = PARTITIONS.find(([prefix]) => region.startsWith(prefix)) ?? [];
  // GovCloud's ordinary endpoints are its FIPS ones.
  const service = fips && (dualStack || !region.startsWith('us-gov-')) ? 'sts-fips' : 'sts';
  const name =
    isGlobal && !fips && !dualStack ? 'sts.amazonaws.com' : `${service}.${region}.${dualStack ? dual : plain}`;
  return { url: new URL(`https://${name}/`), region };
}

/** The signer takes its hash as a class. */
class Sha256 {
  readonly #hash: { update(data: BinaryLike): unknown; digest(): Buffer };

  constructor(key?: unknown) {
    this.#hash = key ? createHmac('sha256', key as BinaryLike) : createHash('sha256');
  }

  update(data: unknown): void {
    this.#hash.update(data as BinaryLike);
  }

  async digest(): Promise<Uint8Array> {
    return this.#hash.digest();
  }
}

export async function createSigner(credentials: AwsCredentials, region: string): Promise<SignatureV4> {
  const { SignatureV4: Signer } = await import('@smithy/signature-v4');
  return new Signer({ service: 'sts', region, credentials, sha256: Sha256, applyChecksum: false });
}

/** Calls AssumeRole, or without `caller` AssumeRoleWithWebIdentity. Unlike the SDK, this follows HTTPS_PROXY. */
export async function assumeRole(
  aws: AwsContext,
  caller: AwsCredentials | undefined,
  parameters: { readonly RoleArn: string } & Readonly<Record<string, string | undefined>>,
): Promise<AwsCredentials> {
  const { host, signal } = aws;
  const { url, region } = locateSts(aws);
  const given = Object.entries(parameters).filter((entry): entry is [string, string] => entry[1] !== undefined);
  const action = caller ? 'AssumeRole' : 'AssumeRoleWithWebIdentity';
  const defaults = { Action: action, Version: '2011-06-15', RoleSessionName: `kubecred-${host.clock.now()}` };
  const body = Buffer.from(String(new URLSearchParams({ ...defaults, ...Object.fromEntries(given) })));
  const plain = { host: url.host, 'content-type': 'application/x-www-form-urlencoded; charset=utf-8' };
  const request = {
    method: 'POST',
    protocol: url.protocol,
    hostname: url.hostname,
    path: url.pathname,
    headers: plain,
    body,
  };
  const signingDate = new Date(host.clock.now());
  const { headers } = caller ? await (await createSigner(caller, region)).sign(request, { signingDate }) : request;
  const bundle = awsSetting(aws, 'ca_bundle');
  const certificateAuthority = bundle ? { file: expandPath(bundle, host) } : undefined;
  const unavailable = (evidence: string): KubecredError =>
    new KubecredError('eks-sts-unreachable', `AWS STS at ${url.host} is not available`, {
      evidence: [evidence],
      fix: 'Check the region, the network, HTTPS_PROXY and AWS_CA_BUNDLE, and try again.',
    });
  host.onEvent?.({ step: 'credential', message: `assuming the role ${printable(parameters.RoleArn)}` });
  const { callService } = await import('../http.js');
  const { status, text } = await callService(
    url,
    { method: 'POST', headers, body, signal, certificateAuthority },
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

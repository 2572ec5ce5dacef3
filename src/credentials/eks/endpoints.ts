import { envOf } from '../../core/host.js';
import { quote } from '../../core/text.js';
import type { PemSource } from '../../kubeconfig/target.js';
import { expandPath } from '../plugin-flags.js';
import { type AwsContext, awsConfigError, awsSetting } from './profiles.js';

/** The start of each service's host name, by its name in the settings. */
const SERVICES = { sts: 'sts', sso: 'portal.sso', sso_oidc: 'oidc', signin: 'signin' } as const;

export type AwsService = keyof typeof SERVICES;

/** By the start of a region's name: its domain, the one with IPv6, and that of `signin`. From botocore's data. */
const PARTITIONS: readonly (readonly [prefix: string, domain: string, dualStack: string, signin: string])[] = [
  ['cn-', 'amazonaws.com.cn', 'api.amazonwebservices.com.cn', 'amazonaws.cn'],
  ['eusc-', 'amazonaws.eu', 'api.amazonwebservices.eu', 'amazonaws-eusc.eu'],
  ['us-gov-', 'amazonaws.com', 'api.aws', 'amazonaws-us-gov.com'],
  ['us-iso-', 'c2s.ic.gov', 'api.aws.ic.gov', 'c2shome.ic.gov'],
  ['us-isob-', 'sc2s.sgov.gov', 'api.aws.scloud', 'sc2shome.sgov.gov'],
  ['eu-isoe-', 'cloud.adc-e.uk', 'api.cloud-aws.adc-e.uk', 'csphome.adc-e.uk'],
  ['us-isof-', 'csp.hci.ic.gov', 'api.aws.hci.ic.gov', 'csphome.hci.ic.gov'],
];

function isOn(aws: AwsContext, name: string): boolean {
  return awsSetting(aws, name)?.toLowerCase() === 'true';
}

function endpointOverride(aws: AwsContext, service: AwsService): URL | undefined {
  const { host, profile } = aws;
  if (isOn(aws, 'ignore_configured_endpoint_urls')) return undefined;
  const variable = `AWS_ENDPOINT_URL_${service.toUpperCase()}`;
  const ofService = aws.section('services', profile.values.services ?? '')?.[`${service}.endpoint_url`];
  const written = envOf(host, variable) ?? envOf(host, 'AWS_ENDPOINT_URL') ?? ofService ?? profile.values.endpoint_url;
  if (!written) return undefined;
  const url = URL.parse(written);
  if (url?.protocol.startsWith('http')) return url;
  const summary = `the endpoint URL that is set for ${service.toUpperCase()} is not valid`;
  throw awsConfigError(summary, `Check ${variable}, AWS_ENDPOINT_URL and endpoint_url.`);
}

function hostOf(aws: AwsContext, service: AwsService, region: string, isGlobal: boolean): string {
  const [fips, dualStack] = [isOn(aws, 'use_fips_endpoint'), isOn(aws, 'use_dualstack_endpoint')];
  const partition = PARTITIONS.find(([prefix]) => region.startsWith(prefix));
  const [, plain = 'amazonaws.com', dual = 'api.aws', signin = 'aws.amazon.com'] = partition ?? [];
  if (service === 'signin' && !fips && !dualStack) return `${region}.signin.${signin}`;
  if (service === 'sts' && isGlobal && !fips && !dualStack) return 'sts.amazonaws.com';
  // GovCloud's ordinary endpoints are its FIPS ones.
  const suffix = fips && (dualStack || !region.startsWith('us-gov-')) ? '-fips' : '';
  return `${SERVICES[service]}${suffix}.${region}.${dualStack ? dual : plain}`;
}

export interface AwsEndpoint {
  readonly url: URL;
  /** The one that signatures name. */
  readonly region: string;
  readonly certificateAuthority?: PemSource;
}

/** Where a service is, by default in the region of the settings. */
export function locateService(aws: AwsContext, service: AwsService, inRegion?: string): AwsEndpoint {
  const { settings, host, profile } = aws;
  const named =
    inRegion ??
    settings.region ??
    envOf(host, 'AWS_REGION') ??
    envOf(host, 'AWS_DEFAULT_REGION') ??
    profile.values.region;
  const isGlobal = !named || named === 'aws-global';
  const region = isGlobal ? 'us-east-1' : named;
  if (!/^[a-z\d][a-z\d-]{0,62}$/i.test(region))
    throw awsConfigError(`${quote(region)} is not an AWS region`, 'Write it like eu-west-1.');
  const url = endpointOverride(aws, service) ?? new URL(`https://${hostOf(aws, service, region, isGlobal)}/`);
  const bundle = awsSetting(aws, 'ca_bundle');
  return { url, region, certificateAuthority: bundle ? { file: expandPath(bundle, host) } : undefined };
}

/** The part of a request that says where it goes. */
export function atPath({ url, certificateAuthority }: AwsEndpoint, path: string): Omit<AwsEndpoint, 'region'> {
  return { url: new URL(url.pathname.replace(/\/$/, '') + path, url), certificateAuthority };
}

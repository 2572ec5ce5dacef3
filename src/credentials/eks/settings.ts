// Tokens for Amazon EKS. identity.ts chooses AWS credentials as the aws CLI does, and token.ts signs with them. The
// ways in are `eksMethod` (method.ts) and `createEksToken`. This file reads the command lines that ask for a token.
import { usageError } from '../../core/error.js';
import { envOf, type Host } from '../../core/host.js';
import { expectWords, formatFlags, parseFlags } from '../plugin-flags.js';

export interface EksIdentity {
  /** The cluster's name. On AWS Outposts, its id. */
  readonly cluster: string;
  /** By default `AWS_REGION`, `AWS_DEFAULT_REGION` or the profile's region. */
  readonly region?: string;
  /** As `aws --profile`: with it, keys in the environment are ignored. */
  readonly profile?: string;
  /** A role to assume before signing. */
  readonly roleArn?: string;
  readonly externalId?: string;
  /** For `roleArn`. By default `EKSGetTokenAuth`, as with the aws CLI. */
  readonly roleSessionName?: string;
}

export interface EksSettings extends EksIdentity {
  /** The Go SDK's choice of identity is wanted, so settings on which that and the aws CLI differ are refused. */
  readonly likeGoSdk?: boolean;
}

export const EKS_FLAGS = {
  'eks-cluster': ['name', 'make a token for this EKS cluster'],
  region: ['region', 'its AWS region'],
  profile: ['name', 'the AWS profile'],
  'role-arn': ['arn', 'a role to assume first'],
  'external-id': ['id', "the role's external id"],
  'role-session-name': ['name', "the role's session name"],
  verbose: [''],
} as const;

const VALUE = ['value'] as const;
const SWITCH = [''] as const;

function needCluster(cluster: string | undefined, flag: string): string {
  if (cluster) return cluster;
  throw usageError(`${flag} is missing or empty`, "Give the cluster's name.");
}

/** The arguments that follow `kubecred get-token`. */
export function parseEksArgs(args: readonly string[]): EksSettings {
  const flags = parseFlags(args, EKS_FLAGS, { '-v': 'verbose' });
  expectWords(flags, '');
  return {
    cluster: needCluster(flags.text('eks-cluster'), '--eks-cluster'),
    region: flags.text('region'),
    profile: flags.text('profile'),
    roleArn: flags.text('role-arn'),
    externalId: flags.text('external-id'),
    roleSessionName: flags.text('role-session-name'),
  };
}

/** The inverse of {@link parseEksArgs}. */
export function formatEksArgs({
  cluster,
  region,
  profile,
  roleArn,
  externalId,
  roleSessionName,
}: EksSettings): string[] {
  return formatFlags({
    'eks-cluster': cluster,
    region,
    profile,
    'role-arn': roleArn,
    'external-id': externalId,
    'role-session-name': roleSessionName,
  });
}

/** The arguments of `aws eks get-token`. `aws eks update-kubeconfig` itself writes `--role` for `--role-arn`. */
export function parseAwsArgs(args: readonly string[]): EksSettings {
  const table = {
    'cluster-name': VALUE,
    'cluster-id': VALUE,
    region: VALUE,
    profile: VALUE,
    'role-arn': VALUE,
    output: VALUE,
    'no-cli-pager': SWITCH,
    'no-cli-auto-prompt': SWITCH,
  };
  const flags = parseFlags(args, table, { '--role': 'role-arn' });
  expectWords(flags, 'eks get-token');
  const [name, id] = [flags.text('cluster-name'), flags.text('cluster-id')];
  if (name && id) throw usageError('--cluster-name and --cluster-id exclude each other', 'Keep one.');
  return {
    cluster: needCluster(name ?? id, '--cluster-name'),
    region: flags.text('region'),
    profile: flags.text('profile'),
    roleArn: flags.text('role-arn'),
  };
}

/** The arguments of `aws-iam-authenticator token`, from its cmd/aws-iam-authenticator/token.go. */
export function parseAuthenticatorArgs(args: readonly string[], host: Host): EksSettings {
  const table = {
    'cluster-id': VALUE,
    region: VALUE,
    role: VALUE,
    'external-id': VALUE,
    'session-name': VALUE,
    cache: SWITCH,
  };
  const flags = parseFlags(args, table, {
    '-i': 'cluster-id',
    '-r': 'role',
    '-e': 'external-id',
    '-s': 'session-name',
  });
  expectWords(flags, 'token');
  const cluster = flags.text('cluster-id') ?? envOf(host, 'KUBERNETES_AWS_AUTHENTICATOR_CLUSTER_ID');
  return {
    cluster: needCluster(cluster, '--cluster-id'),
    region: flags.text('region'),
    roleArn: flags.text('role') ?? envOf(host, 'DEFAULT_ROLE'),
    externalId: flags.text('external-id'),
    roleSessionName: flags.text('session-name'),
    likeGoSdk: true,
  };
}

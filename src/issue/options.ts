import * as v from 'valibot';
import { acceptOptions, CONNECT_OPTIONS, type ConnectOptions, checkOptions } from '../client/options.js';
import { checkTypes, FLAG, NAME, NAMES, type OptionNames } from '../core/options.js';
import type { Secret } from '../core/secret.js';
import type { Grants, Manifest } from '../kube/manifests.js';

export interface OutputOptions {
  /** The kubeconfig to write, with mode 0600. Without it and `merge`, the text is only returned. */
  readonly out?: string;
  /** Adds to `out`, or else to the kubeconfig in use, and keeps all its other entries. */
  readonly merge?: boolean;
  /** Replaces a file, or with `merge` an entry, that an earlier run of the same call did not write. */
  readonly force?: boolean;
  /** Checks and plans. Nothing is created, minted or written. */
  readonly dryRun?: boolean;
  readonly signal?: AbortSignal;
}

/** The options of `connect` choose the cluster and the administrator who issues. */
export interface IssueOptions extends ConnectOptions, OutputOptions, Grants {
  readonly name: string;
  /** Milliseconds, 10 minutes at least. The server may grant less. */
  readonly duration?: number;
  /** The address to write, in place of the context's. */
  readonly advertiseServer?: string;
  /** The name of the new context, cluster and user. */
  readonly contextName?: string;
}

/**
 * The account, its roles, and where its kubeconfig goes.
 *
 * @example
 * const options: IssueServiceAccountOptions = { name: 'ci', clusterRoles: ['view'], out: 'ci.yaml' };
 */
export interface IssueServiceAccountOptions extends IssueOptions {
  /** The API server's own by default. */
  readonly audiences?: readonly string[];
  /** Keeps the token in this file, which the kubeconfig names as its `tokenFile`. */
  readonly tokenOut?: string;
  /** The path of a file of Roles and ClusterRoles to create and bind. A ClusterRole applies in every namespace. */
  readonly rules?: string;
  /** Gives the account exactly these roles although it has valid tokens, which then have them too. */
  readonly changeRoles?: boolean;
}

export interface SigningOptions {
  /** The path of a client CA's certificate. With `caKey` it signs here, and not through the cluster. */
  readonly caCert?: string;
  readonly caKey?: string;
  /** Milliseconds to wait for the cluster's signer. 20 s by default. */
  readonly signTimeout?: number;
}

/**
 * The user, its groups and roles, and who signs its certificate.
 *
 * @example
 * const options: IssueUserOptions = { name: 'ada', groups: ['dev'], out: 'ada.yaml' };
 */
export interface IssueUserOptions extends IssueOptions, SigningOptions {
  readonly groups?: readonly string[];
}

/**
 * Where the API server's certificate for kubelets goes, and who signs it.
 *
 * @example
 * const options: IssueKubeletClientOptions = { out: 'pki', caCert: 'ca.crt', caKey: 'ca.key' };
 */
export interface IssueKubeletClientOptions
  extends ConnectOptions,
    SigningOptions,
    Pick<IssueOptions, 'duration' | 'force' | 'dryRun' | 'signal'> {
  /** The directory for the certificate, its key and its CA. */
  readonly out: string;
}

/**
 * `context`, `cluster` and `user` name the new entries. `kubeconfig` is what `merge` adds to without `out`.
 *
 * @example
 * const options: NewKubeconfigOptions = { server, certificateAuthority: 'ca.crt', tokenFile: 'token', merge: true };
 */
export interface NewKubeconfigOptions extends Omit<ConnectOptions, 'requestTimeout' | 'execTimeout'>, OutputOptions {
  readonly server: string;
  /** Copies the files into the kubeconfig, in place of naming them. */
  readonly embed?: boolean;
  /** The path of a legacy `kubernetes_auth` file. Other options win over its settings. */
  readonly fromAuthFile?: string;
}

/**
 * A kubeconfig that was made, and where it went.
 *
 * @example
 * const { file, context }: WrittenKubeconfig = await newKubeconfig({ server, tokenFile: 'token', out: 'job.yaml' });
 */
export interface WrittenKubeconfig {
  /** The new context alone, as a whole kubeconfig. */
  readonly kubeconfig?: Secret;
  readonly context: string;
  /** The absolute path that was written, or in a dry run would be. */
  readonly file?: string;
  readonly warnings: readonly string[];
}

export interface IssuedCredential {
  /** The user name that the server sees. */
  readonly username: string;
  /** All that the login needs on the cluster, whether it was created or found. */
  readonly objects: readonly Manifest[];
  /** Those of `objects` that this call created. */
  readonly created: readonly Manifest[];
  /** Milliseconds that were asked for. */
  readonly duration: number;
  /** Absent in a dry run. `lifetime` is in milliseconds, and may be less than `duration`. */
  readonly granted?: { readonly lifetime: number; readonly expiresAt: Date };
  /** kubectl commands that revoke a token, or take the rights from a certificate, which cannot be revoked. */
  readonly revoke: readonly string[];
  readonly warnings: readonly string[];
}

/**
 * A new login with its kubeconfig.
 *
 * @example
 * const { kubeconfig, revoke }: IssuedKubeconfig = await issueServiceAccount({ name: 'ci' });
 */
export interface IssuedKubeconfig extends IssuedCredential, WrittenKubeconfig {}

/**
 * A new certificate for the API server, with the settings that put it to use.
 *
 * @example
 * const { apiServerFlags, kubeletConfig }: IssuedKubeletClient = await issueKubeletClient({ out: 'pki' });
 */
export interface IssuedKubeletClient extends IssuedCredential {
  /** By name, without the dashes. */
  readonly apiServerFlags: Readonly<Record<string, string>>;
  /** To merge into a KubeletConfiguration. */
  readonly kubeletConfig: Readonly<Record<string, unknown>>;
  /** The same, for a kubelet that has no configuration file. */
  readonly kubeletFlags: Readonly<Record<string, string>>;
}

const WRITING_OPTIONS = { ...CONNECT_OPTIONS, out: true, force: true, dryRun: true, signal: true } as const;
const SIGNING_OPTIONS: OptionNames<SigningOptions> = { caCert: true, caKey: true, signTimeout: true };
const ISSUE_OPTIONS: OptionNames<IssueOptions> = {
  ...WRITING_OPTIONS,
  merge: true,
  name: true,
  duration: true,
  advertiseServer: true,
  contextName: true,
  roles: true,
  clusterRoles: true,
  clusterWide: true,
};

/** For the options that a program passes. Flags are not held to these rules. */
export const accept = {
  serviceAccount(options: IssueServiceAccountOptions): IssueServiceAccountOptions {
    const names = { ...ISSUE_OPTIONS, audiences: true, tokenOut: true, rules: true, changeRoles: true } as const;
    return acceptOptions(options, names, 'issueServiceAccount');
  },
  user(options: IssueUserOptions): IssueUserOptions {
    return acceptOptions(options, { ...ISSUE_OPTIONS, ...SIGNING_OPTIONS, groups: true }, 'issueUser');
  },
  kubeletClient(options: IssueKubeletClientOptions): IssueKubeletClientOptions {
    return acceptOptions(options, { ...WRITING_OPTIONS, ...SIGNING_OPTIONS, duration: true }, 'issueKubeletClient');
  },
  newKubeconfig(options: NewKubeconfigOptions): NewKubeconfigOptions {
    const names = { ...WRITING_OPTIONS, merge: true, embed: true, fromAuthFile: true } as const;
    return acceptOptions(options, names, 'newKubeconfig');
  },
};

/** `dryRun: 'true'` must not mint. */
export function checkIssueOptions(
  options: Partial<IssueServiceAccountOptions & IssueUserOptions & NewKubeconfigOptions>,
): void {
  checkOptions(options);
  checkTypes(
    options,
    NAME,
    'out',
    'tokenOut',
    'rules',
    'advertiseServer',
    'contextName',
    'caCert',
    'caKey',
    'fromAuthFile',
  );
  checkTypes(options, NAMES, 'roles', 'clusterRoles', 'groups', 'audiences');
  checkTypes(options, FLAG, 'merge', 'force', 'dryRun', 'clusterWide', 'changeRoles', 'embed');
  checkTypes(options, ['a positive number of milliseconds', v.pipe(v.number(), v.gtValue(0))], 'signTimeout');
}

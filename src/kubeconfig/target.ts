import type { Origin } from '../core/error.js';
import type { Secret } from '../core/secret.js';

/** PEM that is inline, or in a file that may be rotated. */
export type PemSource = ({ readonly file: string } | { readonly data: Secret }) & { readonly origin?: Origin };

/** Where the API server is and how to recognise it. */
export interface Endpoint {
  /** An http or https URL as written, with a scheme added if it had none, and without user info or query. */
  readonly server: string;
  /** Absent, the system's roots apply. */
  readonly certificateAuthority?: PemSource;
  readonly insecure: boolean;
  readonly tlsServerName?: string;
  /** Secret because it may hold a password. */
  readonly proxyUrl?: Secret;
  readonly disableCompression: boolean;
  /** Set if `kubecred run` or the agent wrote the cluster. */
  readonly hasGatewayMark?: boolean;
  readonly origin?: Origin;
}

export interface ExecSpec {
  readonly apiVersion: string;
  /** A bare name to find on PATH, or a path. */
  readonly command: string;
  readonly args: readonly Secret[];
  readonly env: readonly { readonly name: string; readonly value: Secret }[];
  readonly interactiveMode: 'Never' | 'IfAvailable' | 'Always';
  readonly installHint?: string;
  readonly provideClusterInfo: boolean;
  /** The cluster's extension for plugins, as JSON. */
  readonly clusterConfig?: Secret;
  readonly origin?: Origin;
}

export interface OidcSpec {
  readonly issuer: string;
  readonly clientId: string;
  readonly clientSecret?: Secret;
  readonly idToken?: Secret;
  readonly refreshToken?: Secret;
  readonly certificateAuthority?: PemSource;
  /** The user entry, in `origin.file`, to which refreshed tokens are saved. */
  readonly user: string;
  readonly origin: Origin;
}

/**
 * A credential that a program holds in memory: a token, a client certificate with its key, or both.
 *
 * @example
 * await connect({ server, certificateAuthorityData, credentials: { token } });
 */
export interface Credentials {
  readonly token?: string;
  /** PEM, or base64 of PEM. */
  readonly certificate?: string | Uint8Array;
  readonly key?: string | Uint8Array;
  /** A number is milliseconds since 1970, and text an RFC 3339 time. By default, a JWT's or certificate's own expiry. */
  readonly expiresAt?: Date | number | string;
}

/**
 * Called at the first request, ahead of expiry, and after a 401. One call serves every request that waits.
 *
 * @example
 * const credentials: CredentialsFunction = async ({ signal }) => ({ token: await vault.read('kube', { signal }) });
 */
export type CredentialsFunction = (context: { signal: AbortSignal }) => Credentials | Promise<Credentials>;

export interface Impersonation {
  readonly user: string;
  readonly uid?: string;
  readonly groups: readonly string[];
  readonly extra: ReadonlyMap<string, readonly string[]>;
}

/**
 * What is really sent. A setting that kubectl would pass over, such as a plugin beside a static token or any
 * credential for an http server, is left out. At most one of token (with its file), basic, exec, oidc and
 * credentials is set.
 */
export interface AuthSpec {
  /** Beside `tokenFile`, the fallback for an absent or blank file. */
  readonly token?: Secret;
  readonly tokenFile?: string;
  readonly basic?: { readonly username: string; readonly password: Secret };
  readonly certificate?: { readonly cert: PemSource; readonly key: PemSource };
  readonly exec?: ExecSpec;
  readonly oidc?: OidcSpec;
  readonly credentials?: CredentialsFunction;
  readonly impersonation?: Impersonation;
  readonly origin?: Origin;
}

/**
 * A resolved context, as plain data that is safe to print. Its paths are absolute.
 *
 * @example
 * const { endpoint, namespace } = (await connect()).target;
 */
export interface Target {
  /** The names in the kubeconfig. Each is empty when no such entry is used, as in a pod. */
  readonly context: string;
  readonly cluster: string;
  readonly user: string;
  readonly endpoint: Endpoint;
  readonly auth: AuthSpec;
  readonly namespace: string;
  /** The context's line, a pod's token file, or `(options)`. */
  readonly origin: Origin;
  /** Files that kubectl wants readable although nothing from them is sent, because the server is http. */
  readonly unsentFiles?: { readonly certificateAuthority?: PemSource } & Pick<AuthSpec, 'certificate'>;
}

/** kubectl's connection flags. Each replaces one field of the kubeconfig, and only with a non-empty value. */
export interface TargetOptions {
  /** The one kubeconfig to read, in place of `KUBECONFIG` and `~/.kube/config`. With `false`, none is read. */
  readonly kubeconfig?: string | false;
  /** A kubeconfig's content, in place of any file. Unless it is `trusted`, it may name no program and no file. */
  readonly kubeconfigText?: string;
  /** Lets `kubeconfigText` run programs and read files with this process's rights. */
  readonly trusted?: boolean;
  /** The whole login. No kubeconfig is read unless one is named, and its user is then not used. */
  readonly credentials?: Credentials | CredentialsFunction;
  readonly context?: string;
  readonly cluster?: string;
  readonly user?: string;
  readonly namespace?: string;
  readonly server?: string;
  /** The path of a PEM file. */
  readonly certificateAuthority?: string;
  /** PEM, or base64 of PEM. */
  readonly certificateAuthorityData?: string | Uint8Array;
  /** The path of a PEM file. */
  readonly clientCertificate?: string;
  /** The path of a PEM file. */
  readonly clientKey?: string;
  /** The path of a file that holds a bearer token. It is read again when it changes. */
  readonly tokenFile?: string;
  readonly tlsServerName?: string;
  readonly insecureSkipTlsVerify?: boolean;
  readonly as?: string;
  readonly asGroups?: readonly string[];
  readonly asUid?: string;
}

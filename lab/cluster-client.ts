import { randomUUID } from 'node:crypto';
import { type KeyPair, signCertificate, type Validity } from '../src/pki/create.js';
import { type ApiRequest, type ApiResponse, bodyOf, sendRequest } from './api.js';
import type { Site } from './control-plane.js';
import type { KeyPairFiles, StaticUser } from './identities.js';
import { certificateUser, type Fields, type KubeconfigParts, kubeconfigText } from './kubeconfig.js';
import { type Running, type RunOptions, type RunResult, stdoutOf } from './run.js';
import { shiftToken } from './shift-token.js';

export interface KubectlOptions extends RunOptions {
  /** The administrator's by default. */
  readonly kubeconfig?: string;
}

export interface ServiceAccountTokenOptions {
  readonly namespace?: string;
  /** An hour by default. The server's minimum is 600. */
  readonly expirationSeconds?: number;
  readonly audiences?: readonly string[];
}

/** Ways to use a running cluster. None goes through kubecred's own client. */
export interface ClusterClient {
  readonly server: string;
  /** Holds the keys and each program's log. Removed on `stop`. */
  readonly dir: string;
  readonly ca: KeyPairFiles;
  /** The `cluster` of a kubeconfig that leads here. */
  readonly cluster: { readonly server: string; readonly 'certificate-authority-data': string };
  /** Path of the kubeconfig of `admin`, who has a certificate in system:masters. */
  readonly kubeconfig: string;
  /** Tokens that never expire. `admin` may do anything; the others have only what a test grants them. */
  readonly staticTokens: Readonly<Record<StaticUser, string>>;
  readonly kubectlPath: string;
  kubectl(args: readonly string[], options?: KubectlOptions): Promise<RunResult>;
  /** For watches, port-forward and the like. */
  startKubectl(args: readonly string[], options?: KubectlOptions): Running;
  /** As the administrator, unless `options` has a token or a certificate. Any status is a result. */
  request<Body = unknown>(
    method: string,
    path: string,
    body?: unknown,
    options?: Pick<ApiRequest, 'token' | 'certificate' | 'headers'>,
  ): Promise<ApiResponse<Body>>;
  /** Creates or updates objects, in order. Throws if one is refused. */
  apply(objects: readonly object[]): Promise<void>;
  issueCertificate(user: string, options?: Validity & { readonly groups?: readonly string[] }): Promise<KeyPair>;
  /** Creates the account if need be. */
  mintServiceAccountToken(name: string, options?: ServiceAccountTokenOptions): Promise<string>;
  /** The same service-account token, as if minted `seconds` later (negative: earlier). `exp` has 60 s of leeway. */
  shiftToken(token: string, seconds: number): string;
  /** Returns the path. `cluster` is laid over this cluster's fields; `user` replaces the administrator. */
  writeKubeconfig(parts?: KubeconfigParts & { readonly file?: string }): Promise<string>;
}

export async function createClusterClient(
  { scratch, binaries, identities }: Site,
  server: string,
  adminFile = 'admin.kubeconfig',
): Promise<ClusterClient> {
  const { ca, admin, staticTokens, signingKey } = identities;
  const cluster = { server, 'certificate-authority-data': btoa(ca.cert) };
  const adminUser: Fields = certificateUser(admin);

  const writeKubeconfig: ClusterClient['writeKubeconfig'] = ({ file = `${randomUUID()}.kubeconfig`, ...parts } = {}) =>
    scratch.write(
      file,
      kubeconfigText({ ...parts, user: parts.user ?? adminUser, cluster: { ...cluster, ...parts.cluster } }),
    );
  const kubeconfig = await writeKubeconfig({ file: adminFile });

  const withKubeconfig = (options?: KubectlOptions): RunOptions => ({
    ...options,
    env: {
      KUBECONFIG: options?.kubeconfig ?? kubeconfig,
      // Given a kubeconfig with no server, kubectl would try localhost:8080, which is not the lab's.
      KUBERNETES_MASTER: 'http://127.0.0.1:0',
      ...options?.env,
    },
  });
  const kubectl: ClusterClient['kubectl'] = (args, options) =>
    scratch.run(binaries.kubectl, args, withKubeconfig(options));
  const request: ClusterClient['request'] = (method, path, body, options) =>
    sendRequest(server + path, {
      method,
      body,
      ca: ca.cert,
      certificate: options?.token ? undefined : admin,
      ...options,
    });

  return {
    server,
    dir: scratch.dir,
    ca,
    cluster,
    kubeconfig,
    staticTokens,
    kubectlPath: binaries.kubectl,
    kubectl,
    startKubectl: (args, options) => scratch.start(binaries.kubectl, args, withKubeconfig(options)),
    request,
    async apply(items) {
      const input = JSON.stringify({ apiVersion: 'v1', kind: 'List', items });
      await stdoutOf(
        kubectl(['apply', '--server-side', '--force-conflicts', '--validate=false', '-f', '-'], { input }),
      );
    },
    issueCertificate: (commonName, { groups, ...validity } = {}) =>
      signCertificate(ca, { commonName, organizations: groups, usage: 'client', ...validity }),
    async mintServiceAccountToken(name, { namespace = 'default', ...spec } = {}) {
      const accounts = `/api/v1/namespaces/${namespace}/serviceaccounts`;
      await request('POST', accounts, { metadata: { name } });
      const minted = request<{ status: { token: string } }>('POST', `${accounts}/${name}/token`, { spec });
      return (await bodyOf(minted)).status.token;
    },
    shiftToken: (token, seconds) => shiftToken(token, seconds, signingKey),
    writeKubeconfig,
  };
}

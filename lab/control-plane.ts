import { sendRequest } from './api.js';
import type { Binaries } from './binaries.js';
import { type Daemon, type Flags, startDaemon, toArguments } from './daemon.js';
import type { Identities } from './identities.js';
import type { Scratch } from './scratch.js';

/** What the programs of one cluster share. */
export interface Site {
  readonly scratch: Scratch;
  readonly binaries: Binaries;
  readonly identities: Identities;
  readonly webhookConfig: string;
  /** Runs a program where the cluster lives. Empty for this machine's own network. */
  readonly launcher: readonly string[];
}

/** etcd takes only `host:port` for a socket's name, and makes that file in its working folder. */
const ETCD_URL = 'unix://etcd:2379';

const CONTROLLERS = [
  'certificatesigningrequest-signing-controller',
  'clusterrole-aggregation-controller',
  'garbage-collector-controller',
  'namespace-controller',
  'root-ca-certificate-publisher-controller',
  'serviceaccount-controller',
  'serviceaccount-token-controller',
];

/** etcd listens on sockets in the private folder: no port to race for, and no other user can reach it. */
export async function startEtcd({ scratch, binaries }: Site): Promise<Daemon> {
  const peer = 'unix://etcd:2380';
  const flags = {
    'data-dir': 'etcd',
    'listen-client-urls': ETCD_URL,
    'advertise-client-urls': ETCD_URL,
    'listen-peer-urls': peer,
    'initial-advertise-peer-urls': peer,
    'initial-cluster': `default=${peer}`,
    'unsafe-no-fsync': 'true',
    'heartbeat-interval': '10',
    'election-timeout': '100',
  };
  const etcd = startDaemon(scratch, 'etcd', [binaries.etcd, ...toArguments(flags)]);
  return whenReady(etcd, 'etcd', () => etcd.log().includes('ready to serve client requests'));
}

export function apiServerFlags({ identities, webhookConfig }: Site, port: number): Flags {
  return {
    'etcd-servers': ETCD_URL,
    'bind-address': '127.0.0.1',
    'secure-port': String(port),
    // The default reconciler refuses to advertise a loopback address.
    'advertise-address': '127.0.0.1',
    'endpoint-reconciler-type': 'none',
    // With etcd 3.4 the cache fails a watch that names no resourceVersion.
    'watch-cache': 'false',
    'tls-cert-file': identities.serving.certFile,
    'tls-private-key-file': identities.serving.keyFile,
    'client-ca-file': identities.ca.certFile,
    'token-auth-file': identities.staticTokenFile,
    'authentication-token-webhook-config-file': webhookConfig,
    'authentication-token-webhook-version': 'v1',
    'authentication-token-webhook-cache-ttl': '0',
    'authorization-mode': 'Node,RBAC',
    'enable-admission-plugins': 'NodeRestriction',
    'service-account-issuer': 'https://kubernetes.default.svc',
    'service-account-key-file': identities.signingKeyFile,
    'service-account-signing-key-file': identities.signingKeyFile,
    'service-cluster-ip-range': '10.96.0.0/24',
  };
}

/** Resolves once the server is ready at `url`. */
export function startApiServer(site: Site, flags: Flags, url: string, name = 'kube-apiserver'): Promise<Daemon> {
  const { scratch, binaries, identities, launcher } = site;
  const daemon = startDaemon(scratch, name, [binaries.apiServer, ...toArguments(flags)], launcher);
  const answers = async (path: string): Promise<boolean> =>
    (await sendRequest(url + path, { ca: identities.ca.cert, certificate: identities.admin })).status === 200;
  return whenReady(
    daemon,
    'the API server',
    async () => (await answers('/readyz')) && answers('/api/v1/namespaces/default'),
  );
}

export function startControllerManager(
  { scratch, binaries, identities, launcher }: Site,
  kubeconfig: string,
  extra?: Flags,
): Daemon {
  if (!binaries.controllerManager) throw new Error("The lab's binaries include no kube-controller-manager");
  const flags = {
    kubeconfig,
    controllers: CONTROLLERS.join(','),
    'cluster-signing-cert-file': identities.ca.certFile,
    'cluster-signing-key-file': identities.ca.keyFile,
    'root-ca-file': identities.ca.certFile,
    'service-account-private-key-file': identities.signingKeyFile,
    'leader-elect': 'false',
    'secure-port': '0',
    'kube-api-qps': '500',
    'kube-api-burst': '1000',
    ...extra,
  };
  return startDaemon(scratch, 'kube-controller-manager', [binaries.controllerManager, ...toArguments(flags)], launcher);
}

export async function whenReady(daemon: Daemon, what: string, condition: () => unknown): Promise<Daemon> {
  try {
    await daemon.until(what, condition);
    return daemon;
  } catch (error) {
    await daemon.stop();
    throw error;
  }
}

import { fetchBinaries } from './binaries.js';
import { type ClusterClient, createClusterClient } from './cluster-client.js';
import { apiServerFlags, type Site, startApiServer, startControllerManager, startEtcd } from './control-plane.js';
import { afterExit, type Daemon, type Flags } from './daemon.js';
import { createIdentities } from './identities.js';
import { kubeconfigText } from './kubeconfig.js';
import { freePort } from './ports.js';
import { createScratch } from './scratch.js';
import { type Teardown, withTeardown } from './teardown.js';
import { startTokenGate, type TokenGate } from './token-gate.js';
import { startTokenWebhook, type Tokens } from './tokens.js';

export interface ClusterOptions {
  /**
   * Signs certificates, fills token Secrets, collects garbage and gives `view`, `edit` and `admin` their rules. Off by
   * default. Flags are laid over its defaults.
   */
  readonly controllerManager?: boolean | Flags;
  /** Laid over the defaults: `{ 'service-account-max-token-expiration': '24h' }`. */
  readonly apiServerFlags?: Flags;
}

export interface Cluster extends ClusterClient {
  /** Short-lived and revocable tokens. They die on time at `gate`, and up to 10 s late at `server`. */
  readonly tokens: Tokens;
  /** Use `gate.cluster` as a kubeconfig's cluster. */
  readonly gate: TokenGate;
  /** Same address, same data. `flags` are laid over those it first started with. */
  restartApiServer(flags?: Flags): Promise<void>;
  /** Starts it with `flags` laid over its defaults, and does not wait for it to act. */
  restartControllerManager(flags: Flags): Promise<void>;
  /** An outage, until `restartApiServer`. */
  stopApiServer(): Promise<void>;
  stop(): Promise<void>;
}

/** The part of a cluster that a test can stop and start. */
export interface ApiServer {
  readonly url: string;
  restart(flags?: Flags): Promise<void>;
  stop(): Promise<void>;
}

/** A real etcd and kube-apiserver on loopback. Nothing of it outlives this process. */
export function startCluster(options: ClusterOptions = {}): Promise<Cluster> {
  return withTeardown(async (teardown) => {
    const { site, tokens } = await prepareSite(teardown);
    const apiServer = await startOnFreePort(site, options.apiServerFlags);
    return completeCluster(site, tokens, apiServer, options, teardown);
  });
}

/** Everything that an API server needs before it starts. */
export async function prepareSite(teardown: Teardown): Promise<{ site: Site; tokens: Tokens; webhookPort: number }> {
  const binaries = await fetchBinaries();
  const scratch = await createScratch();
  teardown.defer(afterExit('sleep 1; rm -rf "$1"', scratch.dir));
  teardown.defer(() => scratch.remove());
  const identities = await createIdentities(scratch);
  const { tokens, webhook } = await startTokenWebhook(identities.ca);
  teardown.defer(() => webhook.close());
  const webhookConfig = await scratch.write('webhook.kubeconfig', kubeconfigText({ cluster: webhook.cluster }));
  const site = { scratch, binaries, identities, webhookConfig, launcher: [] };
  const etcd = await startEtcd(site);
  teardown.defer(() => etcd.stop());
  return { site, tokens, webhookPort: webhook.port };
}

/** Everything that follows once an API server runs. */
export async function completeCluster(
  site: Site,
  tokens: Tokens,
  apiServer: ApiServer,
  options: ClusterOptions,
  teardown: Teardown,
  managerKubeconfig?: string,
): Promise<Cluster> {
  teardown.defer(() => apiServer.stop());
  const client = await createClusterClient(site, apiServer.url);
  const gate = await startTokenGate(apiServer.url, site.identities.ca, tokens);
  teardown.defer(() => gate.close());
  let manager: Daemon | undefined;
  const restartControllerManager = async (flags: Flags): Promise<void> => {
    await manager?.stop();
    manager = startControllerManager(site, managerKubeconfig ?? client.kubeconfig, flags);
  };
  teardown.defer(() => manager?.stop());
  if (options.controllerManager) {
    await restartControllerManager(options.controllerManager === true ? {} : options.controllerManager);
    await manager?.until('the controller manager', () => controllersHaveRun(client));
  }
  return {
    ...client,
    tokens,
    gate,
    restartApiServer: (flags) => apiServer.restart(flags),
    restartControllerManager,
    stopApiServer: () => apiServer.stop(),
    stop: teardown.run,
  };
}

async function startOnFreePort(site: Site, firstFlags: Flags | undefined, attempts = 5): Promise<ApiServer> {
  const port = await freePort();
  const url = `https://127.0.0.1:${port}`;
  let daemon: Daemon | undefined;
  const restart = async (flags?: Flags): Promise<void> => {
    await daemon?.stop();
    daemon = await startApiServer(site, { ...apiServerFlags(site, port), ...firstFlags, ...flags }, url);
  };
  try {
    await restart();
  } catch (error) {
    if (attempts === 1 || !String(error).includes('address already in use')) throw error;
    return startOnFreePort(site, firstFlags, attempts - 1);
  }
  return { url, restart, stop: async () => daemon?.stop() };
}

/** Aggregation fills `view`, then `edit` from it, then `admin`: a rule of `view` in `admin` shows that it is done. */
async function controllersHaveRun(client: ClusterClient): Promise<boolean> {
  const admin = await client.request('GET', '/apis/rbac.authorization.k8s.io/v1/clusterroles/admin');
  if (!admin.text.includes('"pods/log"')) return false;
  return (await client.request('GET', '/api/v1/namespaces/default/serviceaccounts/default')).status === 200;
}

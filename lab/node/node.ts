import { fetchBinaries } from '../binaries.js';
import { createClusterClient } from '../cluster-client.js';
import { type ApiServer, type Cluster, type ClusterOptions, completeCluster, prepareSite } from '../cluster.js';
import type { StaticUser } from '../identities.js';
import { withTeardown } from '../teardown.js';
import { API_SERVER_PORTS, API_SERVER_UNIT_FILE, startApiServers } from './api-servers.js';
import { type Fault, healthySettings, kubeletClientFlags, type NodeSettings, withFaults } from './faults.js';
import { KUBELET_CONFIG_FILE, KUBELET_UNIT_FILE } from './kubelet.js';
import { NODE_ADDRESS, NODE_NAME, startNamespaces } from './namespaces.js';
import { whyNoNode } from './needs.js';
import { NODE_OBJECTS, POD_NAME, POD_PORT } from './objects.js';
import { createNodePki, type NodePki } from './pki.js';
import { importImage, startRuntime } from './runtime.js';
import { createSwitchboard, KUBELET_HEALTH_PORT, KUBELET_PORT } from './switchboard.js';

export interface NodeLab extends Cluster {
  readonly nodeName: string;
  readonly nodeAddress: string;
  /**
   * In the namespace `default`. It logs "hello from demo", serves "hello over http" on port 8080, and answers each
   * line of its stdin with "got LINE".
   */
  readonly podName: string;
  /** A Unix socket that leads to the kubelet's own port. */
  readonly kubeletSocket: string;
  readonly pki: NodePki;
  /** Paths that always hold the settings in force. The flags are written as systemd units. */
  readonly files: { readonly apiServerFlags: string; readonly kubeletFlags: string; readonly kubeletConfig: string };
  /** Kubeconfigs of users with no rights, or only those for logs, for exec and port-forward, or for `get nodes/proxy`. */
  readonly users: Readonly<Record<'nobody' | 'logs' | 'execer' | 'proxy', string>>;
  /** Starts from a healthy node: `setFault('no-client-cert', 'anon')`. With no arguments, heals it. */
  setFault(...faults: readonly Fault[]): Promise<void>;
  /** Starts from the settings in force, as applying a fix does: `change({ clientCaFile })`. */
  change(...changes: readonly Fault[]): Promise<void>;
  /** Loads an image archive into the node's containerd. */
  importImage(archive: string): Promise<void>;
  /** Lets pods reach a loopback port of this machine, such as another cluster's, at the same address. */
  admit(port: number): Promise<void>;
  settings(): NodeSettings;
  kubeletLog(): string;
}

/**
 * A cluster with a real kubelet and one running pod, reachable on loopback like any other. Needs root. Several can run
 * at once. There is no scheduler and no node controller: a pod must name its node and use the host's network, and the
 * node stays Ready while its kubelet is down.
 */
export async function startNode(options: Pick<ClusterOptions, 'controllerManager'> = {}): Promise<NodeLab> {
  const obstacle = await whyNoNode(await fetchBinaries());
  if (obstacle) throw new Error(`Cannot start a node: ${obstacle}`);

  return withTeardown(async (teardown) => {
    const { site: outside, tokens, webhookPort } = await prepareSite(teardown);
    const { scratch } = outside;
    const expose = [...API_SERVER_PORTS, KUBELET_PORT, KUBELET_HEALTH_PORT, POD_PORT];
    const namespaces = await startNamespaces(scratch, expose, teardown);
    await namespaces.admit(webhookPort);
    const site = { ...outside, launcher: namespaces.launcher };
    const pki = await createNodePki(site);
    const healthy = healthySettings(pki);
    const runtime = await startRuntime(site);
    teardown.defer(() => runtime.stop());
    const apiServers = await startApiServers(site, namespaces, kubeletClientFlags(healthy), teardown);
    const admin = await createClusterClient(site, apiServers.healthyUrl, 'healthy.kubeconfig');
    await admin.apply(NODE_OBJECTS);

    const switchboard = createSwitchboard({ site, pki, namespaces, apiServers, admin });
    teardown.defer(() => switchboard.stop());
    let settings = healthy;
    const apply = (base: NodeSettings, faults: readonly Fault[]): Promise<void> => {
      settings = withFaults(base, faults, pki);
      return switchboard.apply(settings);
    };
    await apply(healthy, []);

    const apiServer: ApiServer = {
      url: apiServers.url,
      restart(apiServerFlags = {}) {
        apiServers.useNone();
        settings = { ...settings, apiServerFlags };
        return apiServers.use(kubeletClientFlags(settings));
      },
      stop: async () => apiServers.useNone(),
    };
    const cluster = await completeCluster(outside, tokens, apiServer, options, teardown, admin.kubeconfig);
    const as = (user: StaticUser): Promise<string> =>
      cluster.writeKubeconfig({ user: { token: cluster.staticTokens[user] } });
    return {
      ...cluster,
      nodeName: NODE_NAME,
      nodeAddress: NODE_ADDRESS,
      podName: POD_NAME,
      kubeletSocket: namespaces.socketTo(KUBELET_PORT),
      pki,
      files: {
        apiServerFlags: scratch.path(API_SERVER_UNIT_FILE),
        kubeletFlags: scratch.path(KUBELET_UNIT_FILE),
        kubeletConfig: scratch.path(KUBELET_CONFIG_FILE),
      },
      users: {
        nobody: await as('nobody'),
        logs: await as('logs'),
        execer: await as('execer'),
        proxy: await as('proxy'),
      },
      setFault: (...faults) => apply(healthy, faults),
      change: (...changes) => apply(settings, changes),
      importImage: (archive) => importImage(site, archive),
      admit: (port) => namespaces.admit(port),
      settings: () => settings,
      kubeletLog: () => switchboard.kubeletLog(),
    };
  });
}

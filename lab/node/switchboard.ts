import { once } from 'node:events';
import { get, type IncomingMessage } from 'node:http';
import { isDeepStrictEqual } from 'node:util';
import { bodyOf } from '../api.js';
import type { ClusterClient } from '../cluster-client.js';
import type { Site } from '../control-plane.js';
import type { Daemon } from '../daemon.js';
import { certificateUser } from '../kubeconfig.js';
import { clusterRoleBinding } from '../rbac.js';
import { until } from '../until.js';
import { type ApiServers, HEALTHY_PORT } from './api-servers.js';
import { healthySettings, kubeletClientFlags, type NodeSettings } from './faults.js';
import { configureKubelet, startKubelet } from './kubelet.js';
import type { Namespaces } from './namespaces.js';
import { NO_REVIEWS_USER, POD_GREETING, POD_NAME, POD_PORT } from './objects.js';
import type { NodePki } from './pki.js';

export const KUBELET_PORT = 10250;
export const KUBELET_HEALTH_PORT = 10248;

export interface NodeParts {
  readonly site: Site;
  readonly pki: NodePki;
  readonly namespaces: Namespaces;
  readonly apiServers: ApiServers;
  /** Talks to the healthy API server. */
  readonly admin: ClusterClient;
}

export interface Switchboard {
  /** Resolves once a client would see these settings. The kubelet always restarts, which empties its caches. */
  apply(settings: NodeSettings): Promise<void>;
  kubeletLog(): string;
  stop(): Promise<void>;
}

const BINDINGS = '/apis/rbac.authorization.k8s.io/v1/clusterrolebindings';
const REQUESTS = '/apis/certificates.k8s.io/v1/certificatesigningrequests';
const BINDING = 'lab-kubelet-api';

/** Takes the node from any settings to any others. */
export function createSwitchboard({ site, pki, namespaces, apiServers, admin }: NodeParts): Switchboard {
  const healthy = healthySettings(pki);
  let kubelet: Daemon | undefined;
  let boundUser: string | undefined;

  const answers = async (port: number, path: string): Promise<boolean> => {
    const request = get({
      socketPath: namespaces.socketTo(port),
      path,
      agent: false,
      signal: AbortSignal.timeout(10_000),
    });
    const [response] = (await once(request, 'response').catch(() => [])) as [IncomingMessage?];
    return response?.resume().statusCode === 200;
  };

  async function bind(user: string | undefined): Promise<void> {
    if (user === boundUser) return;
    await admin.request('DELETE', `${BINDINGS}/${BINDING}`);
    if (user)
      await bodyOf(admin.request('POST', BINDINGS, clusterRoleBinding(BINDING, user, 'system:kubelet-api-admin')));
    boundUser = user;
  }

  async function kubeconfigFor(identity: NodeSettings['kubeletIdentity']): Promise<string | undefined> {
    if (identity === 'none') return undefined;
    const own = identity === 'expired' ? pki.nodeExpired : pki.node;
    const pair = identity === 'no-reviews' ? await admin.issueCertificate(NO_REVIEWS_USER) : own;
    const user = identity === 'rejected' ? { token: 'not-a-token' } : certificateUser(pair);
    return admin.writeKubeconfig({
      file: 'kubelet.kubeconfig',
      cluster: { server: `https://127.0.0.1:${HEALTHY_PORT}` },
      user,
    });
  }

  async function restartKubelet(settings: NodeSettings): Promise<void> {
    await kubelet?.stop();
    await bind(settings.boundUser);
    await admin.request('DELETE', `${REQUESTS}?fieldSelector=spec.signerName=kubernetes.io/kubelet-serving`);
    const command = await configureKubelet(site, settings, await kubeconfigFor(settings.kubeletIdentity));
    if (settings.kubelet === 'stopped') return;
    kubelet = startKubelet(site, command);
    await settle(kubelet, settings);
    if (settings.kubelet === 'frozen') kubelet.signal('SIGSTOP');
  }

  async function settle(daemon: Daemon, settings: NodeSettings): Promise<void> {
    const { kubeletIdentity: identity } = settings;
    if (identity === 'none' && (settings.tokenWebhook || settings.authorization === 'Webhook')) {
      await until(() => daemon.exited.aborted, { what: 'the kubelet to exit' });
      return;
    }
    await daemon.until(
      'the kubelet',
      () => daemon.log().includes('Starting to listen') && answers(KUBELET_HEALTH_PORT, '/healthz'),
    );
    if (identity === 'none') await daemon.until('the pod to go', async () => !(await answers(POD_PORT, '/')));
    else if (identity === 'node' || identity === 'no-reviews')
      await daemon.until('the kubelet to find its pod', () => /SyncLoop ADD.*default\/demo/.test(daemon.log()));
    if (settings.serving === 'bootstrap') {
      await daemon.until('the request', async () =>
        (await admin.request('GET', REQUESTS)).text.includes('kubelet-serving'),
      );
    }
  }

  /** Only a healthy kubelet is sure to start the pod. */
  async function startPod(): Promise<void> {
    await restartKubelet(healthy);
    await kubelet?.until('the pod', async () => {
      if (!(await answers(POD_PORT, '/'))) return false;
      const path = `/api/v1/namespaces/default/pods/${POD_NAME}`;
      const [pod, log] = await Promise.all([admin.request('GET', path), admin.request('GET', `${path}/log`)]);
      return pod.text.includes('"ready":true') && log.text.includes(POD_GREETING);
    });
  }

  async function applyToKubelet(settings: NodeSettings): Promise<void> {
    if (!(await answers(POD_PORT, '/'))) {
      await startPod();
      if (isDeepStrictEqual(settings, healthy)) return;
    }
    await restartKubelet(settings);
  }

  return {
    async apply(settings) {
      // Both run to their end, so that a failure of one leaves nothing of the other half started.
      const results = await Promise.allSettled([
        apiServers.use(kubeletClientFlags(settings)),
        applyToKubelet(settings),
      ]);
      for (const result of results) if (result.status === 'rejected') throw result.reason;
    },
    kubeletLog: () => kubelet?.log() ?? '',
    stop: async () => kubelet?.stop(),
  };
}

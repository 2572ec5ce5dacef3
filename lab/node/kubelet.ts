import { randomUUID } from 'node:crypto';
import { stringify } from 'yaml';
import type { Site } from '../control-plane.js';
import { type Daemon, startDaemon, toArguments } from '../daemon.js';
import type { NodeSettings } from './faults.js';
import { NODE_ADDRESS, NODE_NAME } from './namespaces.js';
import { RUNTIME_SOCKET } from './runtime.js';

export const KUBELET_CONFIG_FILE = 'kubelet.yaml';
export const KUBELET_UNIT_FILE = 'kubelet.service';

/** What lets a kubelet run in the lab's namespaces, with no cgroups, iptables or right to change limits. */
const CONFINED = {
  containerRuntimeEndpoint: `unix://${RUNTIME_SOCKET}`,
  cgroupDriver: 'cgroupfs',
  cgroupsPerQOS: false,
  enforceNodeAllocatable: [],
  oomScoreAdj: 0,
  failSwapOn: false,
  makeIPTablesUtilChains: false,
  // A full disk must not cost the pod or its only image.
  localStorageCapacityIsolation: false,
  evictionHard: { 'memory.available': '0%' },
  imageGCHighThresholdPercent: 100,
};

/** Writes the kubelet's configuration and a systemd unit with its flags. Returns its command line. */
export async function configureKubelet(
  { scratch, binaries }: Site,
  settings: NodeSettings,
  kubeconfig: string | undefined,
): Promise<string[]> {
  const { serving } = settings;
  const config = {
    apiVersion: 'kubelet.config.k8s.io/v1beta1',
    kind: 'KubeletConfiguration',
    authentication: {
      anonymous: { enabled: settings.anonymous },
      webhook: { enabled: settings.tokenWebhook },
      x509: { clientCAFile: settings.clientCaFile },
    },
    authorization: { mode: settings.authorization },
    enableDebuggingHandlers: settings.debugHandlers,
    ...(serving === 'bootstrap' && { serverTLSBootstrap: true }),
    ...(typeof serving === 'object' && { tlsCertFile: serving.certFile, tlsPrivateKeyFile: serving.keyFile }),
    volumePluginDir: scratch.path('state/volume-plugins'),
    ...CONFINED,
    ...settings.kubeletConfig,
  };
  const flags = {
    config: await scratch.write(KUBELET_CONFIG_FILE, stringify(config)),
    kubeconfig,
    'root-dir': scratch.path('state/kubelet'),
    // A new folder, so that no certificate from an earlier fault is reused.
    'cert-dir': scratch.path('state', randomUUID()),
    'hostname-override': NODE_NAME,
    'node-ip': NODE_ADDRESS,
    v: '2',
    ...settings.kubeletFlags,
  };
  const command = [binaries.kubelet ?? 'kubelet', ...toArguments(flags)];
  await scratch.write(KUBELET_UNIT_FILE, systemdUnit(command));
  return command;
}

export function startKubelet({ scratch, launcher }: Site, command: readonly string[]): Daemon {
  return startDaemon(scratch, 'kubelet', command, launcher);
}

export function systemdUnit(command: readonly string[]): string {
  return `[Service]\nExecStart=${command.join(' \\\n  ')}\n`;
}

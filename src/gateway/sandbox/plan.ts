// The sandboxes of `run`, made with bubblewrap. A limit hides the logins, and `--isolate` shows only what is asked for.
// The way in is `planSandbox`.
import { dirname } from 'node:path';
import type { KubecredError } from '../../core/error.js';
import { realPath } from '../../core/files.js';
import { holdRuntimeFolders } from '../run/folder.js';
import { explainSandboxFailure, locateBubblewrap } from './bubblewrap.js';
import { planHiding } from './hide.js';
import { parseHostRule } from './hosts.js';
import { planIsolation } from './isolate.js';
import { loadKubeconfigs } from './kubeconfigs.js';
import type { Layout, LayoutInput, Planner, RunFiles, SandboxKind } from './layout.js';
import type { LoginPath } from './login-path.js';
import { listLoginsToHide } from './logins.js';
import { formatMounts, visibilityOf } from './mounts.js';
import { createNetwork, type Network } from './network.js';
import { createViewRecord, listGatewayFolders } from './views.js';
import { type LoginWatch, watchLogins } from './watch.js';

export interface SandboxRequest extends Pick<LayoutInput, 'command' | 'config' | 'options' | 'host'> {
  /** The original kubeconfig files. */
  readonly sources: readonly string[];
  readonly onProblem: (error: KubecredError) => void;
}

/** How to start bubblewrap. */
export interface SandboxedCommand extends Pick<Layout, 'env' | 'mayInherit'> {
  readonly kind: SandboxKind;
  readonly command: readonly string[];
  readonly file: string;
  readonly options: readonly string[];
  readonly network?: Network;
  /** Aborts, with the error to report, if the command must be stopped. */
  readonly exposed: AbortSignal;
  /** Why the sandbox ended before the command ran. */
  explainPluginFailure(): KubecredError;
}

export interface Sandbox extends Pick<Planner, 'pluginHost'> {
  /** Call it once, when the gateway listens. */
  wrap(files: RunFiles): Promise<SandboxedCommand>;
  close(): Promise<void>;
}

/** Fails, before anything is started or written, if there can be no such sandbox. */
export async function planSandbox(kind: SandboxKind, request: SandboxRequest): Promise<Sandbox> {
  const { command, config, options, onProblem } = request;
  // Each read of process.env is a call into the system's library, and there are thousands here.
  const host = { ...request.host, env: { ...request.host.env } };
  // Any other system gets its refusal before its paths are read as Linux's.
  if (host.platform !== 'linux') locateBubblewrap(kind, host);
  const rules = (options.allowHost ?? []).flatMap((list) => list.split(',')).map(parseHostRule);
  const gateways = listGatewayFolders(host);
  const kubeconfigs = await loadKubeconfigs(config, [...request.sources, ...gateways.sources], host);
  const logins = listLoginsToHide(kubeconfigs, options, host);
  const input = { ...request, host, kubeconfigs, logins: { ...logins, paths: [...logins.paths, ...gateways.folders] } };
  const { pluginHost, layOut } = (kind === 'isolate' ? planIsolation : planHiding)(input);
  const file = locateBubblewrap(kind, { ...host, ...pluginHost });

  const view = createViewRecord(host);
  /** `later` are the folders that other gateways have made since the plan, as during this run's login. */
  const layOutRecorded = (files: RunFiles, later: readonly LoginPath[] = []): Layout => {
    const layout = layOut(files, later);
    view.write(layout.mounts);
    const known = new Set([dirname(files.kubeconfig), ...[...gateways.folders, ...later].map(({ path }) => path)]);
    const missed = listGatewayFolders(host).folders.filter(
      ({ path }) => !known.has(path) && visibilityOf(realPath(path), layout.mounts),
    );
    return missed.length > 0 ? layOutRecorded(files, [...later, ...missed]) : layout;
  };

  let release: (() => void) | undefined;
  let watch: LoginWatch | undefined;
  let network: Network | undefined;
  return {
    pluginHost,
    async wrap(files) {
      release = holdRuntimeFolders(host);
      const { namespaces, mounts, env, watched, mayInherit } = layOutRecorded(files);
      watch = watchLogins(watched);
      if (kind === 'isolate') network = await createNetwork(files.kubeconfig, { rules, host, onProblem });
      return {
        kind,
        command,
        file,
        options: [...namespaces, ...formatMounts(mounts), '--die-with-parent', '--chdir', realPath(host.cwd)],
        env: { ...env, ...network?.variables },
        network,
        mayInherit,
        exposed: watch.signal,
        explainPluginFailure: () => explainSandboxFailure(kind, file, namespaces, host),
      };
    },
    async close() {
      network?.close();
      watch?.close();
      release?.();
      view.remove();
    },
  };
}

// Every kubeconfig that a command could reach for, and not only the one that `run` was given.
import { readdirSync, statSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { ifPossible, isFile, MIB } from '../../core/files.js';
import { envOf, type Host } from '../../core/host.js';
import { expandPath } from '../../credentials/plugin-flags.js';
import { userHome } from '../../credentials/state-folder.js';
import { type Kubeconfig, loadKubeconfigFile } from '../../kubeconfig/load.js';
import { splitPathList } from '../../kubeconfig/locate.js';
import type { KubeconfigFile } from '../../kubeconfig/parse.js';

export interface Kubeconfigs {
  /** They need not exist. */
  readonly paths: readonly string[];
  readonly files: readonly KubeconfigFile[];
}

// Where kubeadm, k3s and RKE2 leave an administrator's.
const SYSTEM_KUBECONFIGS = [
  '/etc/kubernetes/admin.conf',
  '/etc/kubernetes/super-admin.conf',
  '/etc/rancher/k3s/k3s.yaml',
  '/etc/rancher/rke2/rke2.yaml',
];

// Terraform's providers and mcp-server-kubernetes read these in place of KUBECONFIG.
const PATH_VARIABLES = ['KUBE_CONFIG_PATH', 'KUBE_CONFIG_PATHS', 'KUBECONFIG_PATH'];

function entriesOf(folder: string): string[] {
  return (ifPossible(() => readdirSync(folder)) ?? []).map((name) => join(folder, name));
}

/** Copies that are kept beside a file, as `doctor --fix` of kubecred 0.2 did. */
function backupsOf(file: string): string[] {
  return entriesOf(dirname(file)).filter((path) => path.startsWith(`${file}.`) && path.endsWith('.bak'));
}

export function locateKubeFolder(host: Host): string {
  return resolve(host.cwd, userHome(host), '.kube');
}

/** `named` are further paths that are known to be kubeconfigs. One that cannot be parsed is still listed. */
export async function loadKubeconfigs(config: Kubeconfig, named: readonly string[], host: Host): Promise<Kubeconfigs> {
  const folder = locateKubeFolder(host);
  const inVariables = ['KUBECONFIG', ...PATH_VARIABLES]
    .flatMap((name) => splitPathList(envOf(host, name) ?? '', host))
    .map((path) => expandPath(path, host));
  const known = [...new Set([...config.location.paths, ...named, ...inVariables, join(folder, 'config')])];
  // People keep more of them in ~/.kube, beside programs and archives.
  const others = entriesOf(folder).filter(
    (path) => !known.includes(path) && basename(path) !== 'kuberc' && isFile(path) && statSync(path).size < MIB,
  );
  const unread = [...known, ...others].filter((path) => !config.location.paths.includes(path) && isFile(path));
  const loaded = await Promise.all(unread.map((path) => loadKubeconfigFile(path).catch(() => undefined)));
  const files = [...config.files, ...loaded.flatMap((file) => (file?.users.size ? file : []))];
  return {
    paths: [
      ...new Set([...known, ...files.map(({ file }) => file), ...known.flatMap(backupsOf), ...SYSTEM_KUBECONFIGS]),
    ],
    files,
  };
}

import { KubecredError, systemCode } from '../core/error.js';
import { fileProblem, MIB, readLimited } from '../core/files.js';
import { envOf, type Host } from '../core/host.js';
import { BEFORE_FILE, CHECK_FILE } from '../core/host-checks.js';
import { shellCommand, usesPowerShell } from '../core/shell-command.js';
import { printable } from '../core/text.js';
import { loadPodAccount, type PodAccount } from './in-cluster.js';
import { type Location, locateKubeconfig } from './locate.js';
import { type MergedKubeconfig, mergeKubeconfigs } from './merge.js';
import { type KubeconfigFile, parseKubeconfigBytes } from './parse.js';
import { parseKubeconfigText, TEXT_FILE } from './supplied.js';
import type { TargetOptions } from './target.js';

const MAX_KUBECONFIG_BYTES = 64 * MIB;

/** All that is read from disk in order to choose a cluster and a login. */
export interface Kubeconfig extends MergedKubeconfig {
  readonly location: Location;
  readonly pod?: PodAccount;
}

export interface ChecksFiles {
  /** Brings a file up to date. */
  readonly [BEFORE_FILE]?: (path: string) => Promise<void> | undefined;
  /** Rejects if a file that was read must not be used. */
  readonly [CHECK_FILE]?: (file: KubeconfigFile) => Promise<void> | undefined;
}

/** For a target that options alone describe. */
export const NO_KUBECONFIG: Kubeconfig = { ...mergeKubeconfigs([]), location: { source: 'none', paths: [] } };

function tooLargeError(file: string): KubecredError {
  return new KubecredError('kubeconfig-too-large', 'the kubeconfig is over the limit of 64 MiB', {
    origin: { file },
    fix: 'Check that this is the file you meant. If it is, split it and list the parts in KUBECONFIG.',
  });
}

/** Returns nothing for a file that does not exist. */
export async function readKubeconfigBytes(file: string): Promise<Buffer | undefined> {
  try {
    return await readLimited(file, MAX_KUBECONFIG_BYTES);
  } catch (error) {
    const code = systemCode(error);
    if (code === 'ENOENT') return undefined;
    if (code === 'EFBIG') {
      throw tooLargeError(file);
    }
    throw new KubecredError('kubeconfig-unreadable', `cannot read the kubeconfig: ${fileProblem(error)}`, {
      origin: { file },
      fix:
        code === 'EISDIR'
          ? 'Name a file inside the directory.'
          : `See who owns it, and get a copy that you may read:\n  ${shellCommand(...(usesPowerShell(process) ? ['icacls'] : ['ls', '-ld']), file)}`,
      cause: error,
    });
  }
}

export async function loadKubeconfigFile(file: string): Promise<KubeconfigFile | undefined> {
  const bytes = await readKubeconfigBytes(file);
  return bytes && parseKubeconfigBytes(bytes, file);
}

/** Says every place that was tried. */
export function notFoundError({ source, paths, inPod }: Location): KubecredError {
  if (source === 'none') {
    return new KubecredError(
      'kubeconfig-not-found',
      'no cluster is named, and no kubeconfig is read with these options',
      {
        evidence: ['No service account of a pod is available'],
        fix: 'Pass server and certificateAuthorityData. To choose a context, name its file with kubeconfig.',
      },
    );
  }
  const from = { option: 'as asked', KUBECONFIG: 'from KUBECONFIG', home: 'since KUBECONFIG is not set' }[source];
  const tried = paths.slice(0, 20).map((path) => `Tried ${path} (${from}): no such file`);
  if (inPod) {
    const summary = 'no kubeconfig was found, and this pod has no service account token';
    return new KubecredError('kubeconfig-not-found', summary, {
      evidence: tried,
      fix: 'Set automountServiceAccountToken: true in the pod (false there or in its ServiceAccount leaves the token out), and recreate the pod. Or name a kubeconfig in KUBECONFIG.',
    });
  }
  return new KubecredError('kubeconfig-not-found', 'no kubeconfig was found', {
    evidence: [...tried, ...(source === 'option' ? [] : ['No service account of a pod is available'])],
    fix: 'Name an existing file with --kubeconfig or KUBECONFIG, or pass --server, --certificate-authority and --token-file.',
  });
}

/** A kubeconfig's own text, or its base64, in place of its path. Reported as a path, it would show its secrets. */
export function refuseContent(value: string | undefined, { source }: Location): void {
  const looksLikeContent =
    /(?:apiVersion|clusters|users|token)"?:[\s"[]|^(?:YXBpVmVyc2lv|LS0tC|ewo|eyJ)[\w+/=\s]{80,}$/;
  if (!value || !looksLikeContent.test(value)) return;
  const holder = source === 'option' ? 'the kubeconfig option' : 'KUBECONFIG';
  throw new KubecredError('kubeconfig-content-as-path', `${holder} holds the content of a kubeconfig, not its path`, {
    fix: 'Write the content to a file that only you can read, decoding it first if it is base64, and name that file.',
  });
}

type SourceOptions = Pick<TargetOptions, 'kubeconfig' | 'kubeconfigText' | 'trusted' | 'credentials'>;

/** Whether the options leave any file to be looked for. */
export function readsKubeconfigFiles({ kubeconfig, kubeconfigText, credentials }: SourceOptions): boolean {
  return typeof kubeconfigText !== 'string' && kubeconfig !== false && Boolean(kubeconfig || !credentials);
}

/** Reads and merges the files that kubectl would. Only a file named by the option has to exist. */
export async function loadKubeconfig(options: SourceOptions, host: Host & ChecksFiles): Promise<Kubeconfig> {
  const { kubeconfigText: text, trusted } = options;
  const location = locateKubeconfig(readsKubeconfigFiles(options) && options.kubeconfig, host);
  if (typeof text === 'string') {
    if (text.length > MAX_KUBECONFIG_BYTES) throw tooLargeError(TEXT_FILE);
    // No pod: text that names nothing must not get this program's own service account.
    return { ...mergeKubeconfigs([parseKubeconfigText(text, trusted === true)]), location };
  }
  if (location.source !== 'none') refuseContent(options.kubeconfig || envOf(host, 'KUBECONFIG'), location);
  const files: KubeconfigFile[] = [];
  for (const path of location.paths) {
    await host[BEFORE_FILE]?.(path);
    const file = await loadKubeconfigFile(path);
    if (!file) continue;
    host.onEvent?.({ step: 'kubeconfig', message: `read ${printable(path)}` });
    await host[CHECK_FILE]?.(file);
    files.push(file);
  }
  if (location.source === 'option' && files.length === 0) throw notFoundError(location);
  return { ...mergeKubeconfigs(files), location, pod: loadPodAccount(host) };
}

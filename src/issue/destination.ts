import { existsSync } from 'node:fs';
import { dirname } from 'node:path';
import { encodeText } from '../core/encoding.js';
import { KubecredError, usageError } from '../core/error.js';
import { type Host, resolveFromCwd } from '../core/host.js';
import { Secret } from '../core/secret.js';
import { parseMarker } from '../kubeconfig/marker.js';
import { loadKubeconfigFile } from '../kubeconfig/load.js';
import { locateKubeconfig } from '../kubeconfig/locate.js';
import { withLock } from '../core/lock.js';
import { decodeKubeconfig, type KubeconfigFile, parseKubeconfigBytes } from '../kubeconfig/parse.js';
import { formatLogin, isEarlierRun, type Login } from './login.js';
import type { OutputOptions } from './options.js';
import { checkSpace, ensureDirectoryOf, fileExistsError, isBlank, loadReplaced, writeOutput } from './private-file.js';

/** The file that a new kubeconfig goes to. */
export interface OutputKubeconfig {
  readonly file: string;
  readonly merge: boolean;
  readonly force: boolean;
  /** False for one file of several, where a new current context would hide that of another. */
  readonly select: boolean;
}

/** As kubectl chooses: the first file that exists. A gateway's file is rewritten at will, so its source is used. */
async function findKubeconfigInUse(paths: readonly string[]): Promise<string | undefined> {
  for (const path of paths) {
    const config = await loadKubeconfigFile(path);
    if (!config) continue;
    const marker = [...config.clusters.values()].map(parseMarker).find(Boolean);
    return marker?.sources[0] ?? path;
  }
  return paths.at(-1);
}

/** Returns nothing when the kubeconfig is only to be returned. */
export async function resolveDestination(
  { out, merge = false, force = false, kubeconfig }: OutputOptions & { readonly kubeconfig?: string | false },
  host: Host,
): Promise<OutputKubeconfig | undefined> {
  if (out) return { file: resolveFromCwd(host, out), merge, force, select: true };
  if (!merge) return undefined;
  const paths = kubeconfig === false ? [] : locateKubeconfig(kubeconfig, host).paths;
  const file = await findKubeconfigInUse(paths);
  if (file === undefined) throw usageError('there is no kubeconfig to merge into', 'Name the file with --out.');
  return { file, merge, force, select: paths.length === 1 };
}

function parseIfKubeconfig(bytes: Buffer, file: string): KubeconfigFile | undefined {
  try {
    return parseKubeconfigBytes(bytes, file);
  } catch (error) {
    if (error instanceof KubecredError) return undefined;
    throw error;
  }
}

function checkOverwrite(bytes: Buffer, file: string, login: Login): void {
  const config = parseIfKubeconfig(bytes, file);
  if (!config || config.contexts.size + config.clusters.size + config.users.size === 0) {
    throw fileExistsError(file, 'this command did not write it', 'Choose another path, or replace it with --force.');
  }
  const [name = ''] = config.contexts.keys();
  const isAlone = [config.contexts, config.clusters, config.users].every(({ size }) => size === 1);
  if (isAlone && !config.document.rest && isEarlierRun(config, name, login)) return;
  throw fileExistsError(file, 'holds other logins', 'Add to it with --merge, or replace it with --force.');
}

/** What the file is to hold. It writes nothing. */
export async function planKubeconfig(destination: OutputKubeconfig, login: Login): Promise<string | Buffer> {
  const { file, merge, force } = destination;
  const bytes = await loadReplaced(file);
  if (isBlank(bytes)) return formatLogin(login);
  if (merge) {
    const { text, encoding } = decodeKubeconfig(bytes, file);
    return encodeText((await import('./merge.js')).mergeLogin(text, login, destination), encoding);
  }
  if (!force) checkOverwrite(bytes, file, login);
  return formatLogin(login);
}

/** Every check that {@link saveKubeconfig} could fail, for a login whose credential has yet to be issued. */
export async function checkDestination(
  destination: OutputKubeconfig,
  login: Login,
  signal?: AbortSignal,
): Promise<void> {
  const { file } = destination;
  const { length } = Buffer.from(await planKubeconfig(destination, login));
  const check = (): void => checkSpace(file, length);
  await (existsSync(dirname(file)) ? withLock(file, check, signal) : check());
}

/** Writes the login, if it has a destination, and returns it as a kubeconfig of its own. */
export async function saveKubeconfig(
  destination: OutputKubeconfig | undefined,
  login: Login,
  signal?: AbortSignal,
): Promise<Secret> {
  if (destination) {
    const { file } = destination;
    ensureDirectoryOf(file);
    await withLock(file, async () => writeOutput(file, await planKubeconfig(destination, login)), signal);
  }
  return new Secret(formatLogin(login));
}

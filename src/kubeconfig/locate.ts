import { existsSync, realpathSync } from 'node:fs';
import { delimiter } from 'node:path';
import { usageError } from '../core/error.js';
import { envOf, type Host, pathsOf } from '../core/host.js';

/** The one source of kubeconfig files in effect. */
export interface Location {
  readonly source: 'option' | 'KUBECONFIG' | 'home' | 'none';
  /** Absolute paths in order of precedence. They need not exist. */
  readonly paths: readonly string[];
  /** This process runs in a pod, whose service account would stand in for these files. */
  readonly inPod?: boolean;
}

/** The directory that holds `.kube`. On Windows, the first candidate with a kubeconfig wins. */
export function homeOf(host: Host): string | undefined {
  if (host.platform !== 'win32') return envOf(host, 'HOME');
  const [drive, homePath] = [envOf(host, 'HOMEDRIVE'), envOf(host, 'HOMEPATH')];
  const [home, profile] = [envOf(host, 'HOME'), envOf(host, 'USERPROFILE')];
  const onDrive = drive && homePath && drive + homePath;
  const withConfig = [home, onDrive, profile].find(
    (dir) => dir && existsSync(pathsOf(host).join(dir, '.kube', 'config')),
  );
  return withConfig ?? [home, profile, onDrive].find((dir) => dir && existsSync(dir)) ?? home ?? profile ?? onDrive;
}

/** Outside Windows, ".." after a symbolic link leads up from its target. Removed as text, it would name another file. */
function absolutePath(file: string, host: Host): string {
  const paths = pathsOf(host);
  const clean = paths.resolve(host.cwd, file);
  if (host.platform === 'win32' || !file.includes('/../')) return clean;
  const real = (dir: string): string | undefined => (existsSync(dir) ? realpathSync.native(dir) : undefined);
  const dir = real(paths.dirname(paths.isAbsolute(file) ? file : `${host.cwd}/${file}`));
  return dir && dir !== real(paths.dirname(clean)) ? paths.join(dir, paths.basename(file)) : clean;
}

export function locateKubeconfig(explicit: string | false | undefined, host: Host): Location {
  if (explicit === false) return { source: 'none', paths: [] };
  const paths = pathsOf(host);
  const absolute = (file: string): string => absolutePath(file, host);
  if (explicit) return { source: 'option', paths: [absolute(explicit)] };
  const list = envOf(host, 'KUBECONFIG');
  const pod = envOf(host, 'KUBERNETES_SERVICE_HOST') ? { inPod: true } : {};
  if (list) return { source: 'KUBECONFIG', paths: [...new Set(splitPathList(list, host).map(absolute))], ...pod };
  // With no home, kubectl too looks below the working directory.
  return { source: 'home', paths: [absolute(paths.join(homeOf(host) ?? '', '.kube', 'config'))], ...pod };
}

/** The non-empty entries of a list such as KUBECONFIG. On Windows, quotes protect a semicolon and are dropped. */
export function splitPathList(list: string, host: Pick<Host, 'platform'>): string[] {
  if (host.platform !== 'win32') return list.split(':').filter(Boolean);
  return (list.match(/(?:"[^"]*"?|[^;"])+/g) ?? []).map((entry) => entry.replaceAll('"', '')).filter(Boolean);
}

/** KUBECONFIG is a list, with no way to escape its separator. */
export function checkListable(file: string): void {
  if (!file.includes(delimiter)) return;
  throw usageError(
    `KUBECONFIG cannot name ${file}, since it holds "${delimiter}"`,
    'Use a folder without that character.',
  );
}

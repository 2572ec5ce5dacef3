import { isFile } from '../../core/files.js';
import { envOf, type Host, pathsOf } from '../../core/host.js';
import { quote } from '../../core/text.js';
import { homeOf } from '../../kubeconfig/locate.js';
import { contentOf, statOf } from './disk.js';

/** The spelling of the variable that is set, if any. */
export function variableSet(host: Host, name: string): string | undefined {
  return [name, name.toLowerCase()].find((spelling) => envOf(host, spelling));
}

export function runOutside(command = 'COMMAND'): string {
  return `Start the program from outside the sandbox through kubecred, which logs in for it:\n  kubecred run -- ${command}`;
}

/** The snap or Flatpak that confines this process. A classic snap sets the same variables, but keeps its HOME. */
export function sandboxOf(host: Host): string | undefined {
  const snap = envOf(host, 'SNAP_INSTANCE_NAME') ?? envOf(host, 'SNAP_NAME');
  if (snap && envOf(host, 'SNAP_REAL_HOME') !== envOf(host, 'HOME')) return `the snap ${quote(snap)}`;
  const app = envOf(host, 'FLATPAK_ID');
  if (app) return `the Flatpak ${quote(app)}`;
  return envOf(host, 'container') === 'flatpak' || isFile('/.flatpak-info') ? 'a Flatpak' : undefined;
}

function homeOfUser(user: string, host: Host): string | undefined {
  const accounts = contentOf('/etc/passwd').toString().split('\n');
  const listed = accounts.map((line) => line.split(':')).find(([name]) => name === user)?.[5];
  const sibling = pathsOf(host).join(homeOf(host) ?? '/', '..', user);
  return [listed, sibling, `/home/${user}`, `/Users/${user}`].find((dir) => dir && statOf(dir)?.isDirectory());
}

/** Whoever called sudo or doas, whose files and PATH root does not inherit. */
export function sudoCaller(host: Host): { name: string; home?: string } | undefined {
  const name = envOf(host, 'SUDO_USER') ?? envOf(host, 'DOAS_USER');
  return name ? { name, home: envOf(host, 'SUDO_HOME') ?? homeOfUser(name, host) } : undefined;
}

/** What a shell would have made of `~` and of variables. Whatever is not known stays as it is. */
export function expandAsShell(path: string, host: Host): string {
  const variable = (whole: string, ...names: (string | undefined)[]): string => {
    const name = names.slice(0, 4).find(Boolean) ?? '';
    // Any other variable may hold a secret, which would end up in the report.
    const isFolder = /^(?:\w*HOME|\w*_DIR|\w*WORKSPACE|USERPROFILE|\w*APPDATA|USER(?:NAME)?|RUNNER_TEMP)$/i.test(name);
    return /^pwd$/i.test(name) ? host.cwd : (isFolder && envOf(host, name)) || whole;
  };
  return path
    .replace(/^~([\w.-]*)(?=[\\/]|$)/, (whole, user: string) => (user ? homeOfUser(user, host) : homeOf(host)) ?? whole)
    .replace(/\$\{(\w+)\}|\$\((\w+)\)|\$(?:env:)?(\w+)|%(\w+)%/g, variable);
}

/** The system that a path was written on, if that is plainly not this one. */
export function foreignSystemOf(path: string, { platform }: Pick<Host, 'platform'>): string | undefined {
  if (platform !== 'win32' && /(?:^|\/)[a-z]:[\\/]|^\\\\|\w\\\w|\.(?:exe|cmd|bat|ps1)$/i.test(path)) return 'Windows';
  if (platform !== 'darwin' && /^\/(?:Users|Applications|opt\/homebrew|usr\/local\/C(?:ellar|askroom))\//.test(path)) {
    return 'macOS';
  }
  if (platform === 'win32' && /^\/(?:usr|opt|bin)\//.test(path)) return 'Linux or macOS';
  return platform !== 'linux' && /^\/(?:home|snap|mnt\/[a-z])\//.test(path) ? 'Linux' : undefined;
}

/** Where WSL shows a Windows path. */
export function wslPath(path: string): string {
  return path
    .replace(/^(?:.*\/)?([a-z]):(?=[\\/])/i, (_, drive: string) => `/mnt/${drive.toLowerCase()}`)
    .replaceAll('\\', '/');
}

/** Where doctor runs, as far as that changes what an address or a login means. */
export interface Place {
  readonly kind: 'pod' | 'wsl' | 'ssh' | 'ci' | 'container';
  readonly evidence: string;
}

/** The most specific come first. */
export function placesOf(host: Host): Place[] {
  const set = (...names: readonly string[]): string | undefined => {
    const name = names.find((candidate) => !/^(?:false|0|)$/i.test(envOf(host, candidate) ?? ''));
    return name && `${name} is set`;
  };
  const marker = host.platform === 'linux' && ['/.dockerenv', '/run/.containerenv'].find(isFile);
  const signs = [
    ['pod', 'in a pod', set('KUBERNETES_SERVICE_HOST')],
    ['wsl', 'in WSL', set('WSL_DISTRO_NAME', 'WSL_INTEROP')],
    ['ssh', 'over ssh', set('SSH_CONNECTION', 'SSH_TTY')],
    ['ci', 'in CI', set('GITHUB_ACTIONS', 'GITLAB_CI', 'JENKINS_URL', 'TF_BUILD', 'CI')],
    ['container', 'in a container', set('container', 'REMOTE_CONTAINERS') ?? (marker && `${marker} exists`)],
  ] as const;
  return signs.flatMap(([kind, where, sign]) => (sign ? { kind, evidence: `Doctor runs ${where}: ${sign}` } : []));
}

export function placeOf(host: Host, ...kinds: readonly Place['kind'][]): Place | undefined {
  return placesOf(host).find(({ kind }) => kinds.includes(kind));
}

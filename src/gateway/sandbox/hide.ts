// The sandbox of a limit: the machine as usual, without the logins.
import { accessSync, constants, mkdirSync, readFileSync } from 'node:fs';
import { delimiter, dirname, join, resolve } from 'node:path';
import { KubecredError } from '../../core/error.js';
import { ifPossible, isFile, realPath } from '../../core/files.js';
import { envOf, type Host } from '../../core/host.js';
import { locateStateFolder, userHome } from '../../credentials/state-folder.js';
import { locateRuntimeFolders } from '../run/folder.js';
import { detectSandbox } from '../confined-app.js';
import { locateKubeFolder } from './kubeconfigs.js';
import type { LayoutInput, Planner } from './layout.js';
import { isSecret, type LoginPath, loginPaths } from './login-path.js';
import { planMasks } from './masks.js';
import { bind, emptyFolder, type Mount, symlink, visibilityOf } from './mounts.js';
import { foldersAbove, isInside, kindOfFile } from './paths.js';

const WHOLE_MACHINE: Mount = { path: '/', args: ['--dev-bind', '/', '/'], shows: 'writable' };
/** What root keeps, by its number in capabilities(7). None of these can undo a mount or read around one. */
const CAPABILITIES = {
  CHOWN: 0,
  DAC_OVERRIDE: 1,
  FOWNER: 3,
  FSETID: 4,
  KILL: 5,
  SETGID: 6,
  SETUID: 7,
  NET_BIND_SERVICE: 10,
  SETFCAP: 31,
};
const SYS_ADMIN = 21;

function namespaceOptions(): string[] {
  const status = readFileSync('/proc/self/status', 'latin1');
  const held = BigInt(`0x${/^CapEff:\s*(\w+)/m.exec(status)?.[1] ?? 0}`);
  const has = (bit: number): boolean => ((held >> BigInt(bit)) & 1n) === 1n;
  const kept = Object.entries(CAPABILITIES).flatMap(([name, bit]) => (has(bit) ? ['--cap-add', `CAP_${name}`] : []));
  // In a user namespace, root could not change the files of other users. bubblewrap makes one for anyone else.
  const user = process.getuid?.() === 0 && !has(SYS_ADMIN) ? ['--unshare-user'] : [];
  return [...user, '--unshare-pid', '--cap-drop', 'ALL', ...kept];
}

function canWrite(path: string): boolean {
  return ifPossible(() => accessSync(path, constants.W_OK) ?? true) ?? false;
}

/**
 * Keeps the command from renaming a folder above `paths`, and so from putting its own in their place. Linux refuses to
 * rename a folder that has a mount on it anywhere. These are made in a second view of the machine, which `cover` then
 * hides: in the command's view, they would keep a file from being moved between two of those folders.
 */
function pinFolders(paths: readonly string[], cover: Mount): Mount {
  const folders = [...new Set(paths.flatMap(foldersAbove))].filter((folder) => canWrite(dirname(folder)));
  const pins = folders.sort((a, b) => b.length - a.length).flatMap((folder) => ['--tmpfs', cover.path + folder]);
  return pins.length > 0 ? { ...cover, args: ['--dev-bind', '/', cover.path, ...pins, ...cover.args] } : cover;
}

/** What kubectl keeps in ~/.kube that is no login, and the gateway's kubeconfig for a tool that ignores KUBECONFIG. */
function kubeFolderMounts(folder: string, kubeconfig: string): Mount[] {
  if (kindOfFile(folder) !== 'folder') return [];
  const caches = ['cache/discovery', 'cache/http'].map((name) => join(folder, name));
  for (const cache of caches) ifPossible(() => mkdirSync(cache, { recursive: true, mode: 0o750 }));
  return [
    emptyFolder(folder),
    symlink(join(folder, 'config'), kubeconfig),
    bind(join(folder, 'kuberc'), 'read-only'),
    ...caches.map((cache) => bind(cache, 'writable')),
  ];
}

function locateTmux(host: Host): string {
  return resolve(host.cwd, envOf(host, 'TMUX_TMPDIR') ?? '/tmp', `tmux-${process.getuid?.()}`);
}

/** A new window of these runs outside the sandbox, with your logins. Keys can be sent to `kubecred approve` too. */
function terminalSockets(host: Host): LoginPath[] {
  const screen = envOf(host, 'SCREENDIR') ?? `/run/screen/S-${envOf(host, 'USER')}`;
  return loginPaths(
    'private',
    'your terminals',
    host.cwd,
    locateTmux(host),
    envOf(host, 'TMUX')?.split(',')[0],
    screen,
  );
}

function checkCanStart({ command, host }: LayoutInput, logins: readonly LoginPath[]): void {
  if (detectSandbox(command, host)?.kind === 'snap') {
    throw new KubecredError('isolate-unavailable', 'a snap cannot start in the sandbox that hides your logins', {
      fix: 'Install the program in another way, or add --no-isolate. A strict snap cannot read ~/.kube unless it was given access.',
    });
  }
  const [cwd, home] = [realPath(host.cwd), realPath(userHome(host))];
  const login = logins.find((each) => {
    const path = realPath(each.path);
    return isSecret(each) && isInside(cwd, path) && !isInside(home, path);
  });
  if (!login) return;
  throw new KubecredError('isolate-exposes-login', `the current folder would expose ${login.what} to the command`, {
    evidence: [`A limit hides ${login.path}`],
    fix: 'Change to another folder. With --no-isolate nothing is hidden, and the command can avoid the limit.',
    details: { file: login.path },
  });
}

export function planHiding(input: LayoutInput): Planner {
  const { host, options, config } = input;
  const logins = [...input.logins.paths, ...terminalSockets(host)];
  checkCanStart(input, logins);
  const isKept = ([name, value = '']: [string, string | undefined]): boolean =>
    options.allowEnv?.includes(name) || !input.logins.holdsLogin(name, value);
  const variables = Object.fromEntries(Object.entries(host.env).filter(isKept));

  const layOut: Planner['layOut'] = ({ kubeconfig, locked, variables: given }, gateways) => {
    // A mount needs a folder to be made on, and a login may fill one later.
    for (const { path, kind } of logins) {
      if (kind === 'cache') ifPossible(() => mkdirSync(path, { recursive: true, mode: 0o700 }));
    }
    // A person may start tmux later, for the terminal in which to answer.
    if (options.ask) ifPossible(() => mkdirSync(locateTmux(host), { mode: 0o700 }));
    const ownTmux = kindOfFile(locateTmux(host)) && { TMUX: undefined, TMUX_TMPDIR: dirname(kubeconfig) };
    const masks = planMasks([...logins, ...gateways], [WHOLE_MACHINE], [realPath(host.cwd), realPath(userHome(host))]);
    const masked = [WHOLE_MACHINE, ...masks.mounts];
    const unchangeable = [...locked, ...logins.flatMap(({ path, kind }) => (kind === 'trusted' ? path : []))]
      .map(realPath)
      .filter((path) => isFile(path) && visibilityOf(path, masked) && canWrite(path));
    // Each is writable, for a kubecred inside. Nothing that is written there leaves the sandbox.
    const [cover, ...own] = [locateStateFolder(host), ...locateRuntimeFolders(host)]
      .map(realPath)
      .filter((path) => kindOfFile(path) === 'folder')
      .map((path) => emptyFolder(path));
    const programs = (envOf(host, 'PATH') ?? '')
      .split(delimiter)
      .map(realPath)
      .filter((path) => path.endsWith('/bin') && !visibilityOf(path, masked));
    // A script may name the one kubeconfig that the run was given.
    const [source, ...others] = config.location.paths.map(realPath);
    const standsIn = source && others.length === 0 && isFile(source);
    const pinned = [cover, ...own].flatMap((mount) => mount?.path ?? []);

    const mounts = [
      ...masked,
      { path: '/proc', args: ['--proc', '/proc'] },
      ...unchangeable.map((path) => bind(path, 'read-only')),
      ...programs.map((path) => bind(path, 'read-only')),
      ...(standsIn ? [{ path: source, args: ['--ro-bind', kubeconfig, source] }] : []),
      ...kubeFolderMounts(realPath(locateKubeFolder(host)), kubeconfig),
      ...(cover ? [pinFolders([...pinned, ...locked.map(realPath).filter(isFile)], cover)] : []),
      ...own,
      bind(realPath(dirname(kubeconfig)), 'writable'),
    ];
    return {
      namespaces: namespaceOptions(),
      mounts,
      env: { ...variables, ...ownTmux, ...given },
      watched: masks.watched,
      // From a folder that was opened outside, every path leads around the mounts.
      mayInherit: (path) =>
        !path.startsWith('/') || (kindOfFile(path) !== 'folder' && Boolean(visibilityOf(path, mounts))),
    };
  };
  return { layOut };
}

// The sandbox of `--isolate`: the system's files, the current folder, and what the flags add.
import { lstatSync, readdirSync, readlinkSync } from 'node:fs';
import { delimiter, dirname, isAbsolute, join } from 'node:path';
import { isFile, realPath } from '../../core/files.js';
import { envOf } from '../../core/host.js';
import { userHome } from '../../credentials/state-folder.js';
import type { LayoutInput, Planner } from './layout.js';
import { isSecret, type LoginPath, loginPaths } from './login-path.js';
import { listOtherLogins } from './logins.js';
import { planMasks } from './masks.js';
import { bind, emptyFolder, type Mount, symlink, visibilityOf } from './mounts.js';
import { foldersAbove, isInside, linksTo, stepsTo } from './paths.js';
import { checkShares, resolveShares, type Share } from './shares.js';
import { findToolFiles, listPrograms } from './tools.js';

const SYSTEM = '/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /opt /nix/store'.split(' ');
const VARIABLES = /^(?:USER|LOGNAME|SHELL|TERM|COLORTERM|NO_COLOR|TZ|LANG|LANGUAGE|LC_[A-Z]+)$/;
/** A command may start these by name. */
const TOOLS = ['kubectl', 'helm', 'kubecred', 'node', 'sh'];
const READABLE_BY_ALL = 0o004;

function systemMounts(home: string): Mount[] {
  const folders = SYSTEM.flatMap((path) => {
    const stats = lstatSync(path, { throwIfNoEntry: false });
    if (!stats) return [];
    return stats.isSymbolicLink() ? symlink(path, readlinkSync(path)) : bind(path, 'read-only');
  });
  return [
    ...folders,
    { path: '/proc', args: ['--proc', '/proc'] },
    { path: '/dev', args: ['--dev', '/dev'] },
    ...['/tmp', '/var/tmp', ...(home === '/' ? [] : [home])].map((path) => emptyFolder(path)),
  ];
}

/** What only its owner or group may read. A command that runs as root could read it all. */
function privateEntries(folder: string): string[] {
  try {
    return readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
      const path = join(folder, entry.name);
      const stats = entry.isSymbolicLink() ? undefined : lstatSync(path, { throwIfNoEntry: false });
      if (stats && !(stats.mode & READABLE_BY_ALL)) return [path];
      return stats?.isDirectory() ? privateEntries(path) : [];
    });
  } catch {
    return [folder];
  }
}

/** A mount point cannot be renamed or removed, so each folder on the way to the file becomes one. */
function lockFile(file: string, mounts: readonly Mount[]): Mount[] {
  const isWritable = (path: string): boolean => visibilityOf(path, mounts) === 'writable';
  if (!isWritable(file) || !isFile(file)) return [];
  const above = foldersAbove(file).filter(isWritable);
  return [...above.map((folder) => bind(folder, 'writable')), bind(file, 'read-only')];
}

/** The built files of this kubecred, which opens the ports inside. The single executable has none. */
function ownFiles(): string[] {
  const main = realPath(process.argv[1] ?? process.execPath);
  return main === realPath(process.execPath) ? [] : [dirname(dirname(main))];
}

function addTools(base: readonly Mount[], { command, host }: LayoutInput, logins: readonly LoginPath[]): Mount[] {
  const mounts = [...base];
  const canChange = (path: string): boolean => visibilityOf(path, base) === 'writable';
  const { paths, links } = findToolFiles([...listPrograms(command, host), process.execPath, ...TOOLS], canChange, host);
  const closed = logins.filter((login) => isSecret(login) || login.kind === 'parent');
  const realPaths = closed.map(({ path }) => realPath(path));
  // A login inside a package is masked later.
  const exposesLogin = (folder: string): boolean =>
    closed.some((login, index) => {
      const path = realPaths[index] ?? '';
      return isSecret(login) ? isInside(folder, path) : isInside(path, folder);
    });
  for (const path of [...paths, ...ownFiles()].sort((a, b) => a.length - b.length)) {
    if (!visibilityOf(path, mounts) && (isFile(path) || !exposesLogin(path))) mounts.push(bind(path, 'read-only'));
  }
  return [
    ...mounts,
    ...links.filter(({ path }) => !visibilityOf(path, mounts)).map(({ path, target }) => symlink(path, target)),
  ];
}

/** Under npx, for example, PATH starts with a folder inside the current one. */
function withoutWritableFolders(path: string, shares: readonly Share[]): string {
  const canChange = (folder: string): boolean =>
    !isAbsolute(folder) ||
    shares.some((share) => share.writable && stepsTo(folder).some((step) => isInside(step, share.path)));
  return (
    path
      .split(delimiter)
      .filter((folder) => !canChange(folder))
      .join(delimiter) || '/usr/bin:/bin'
  );
}

/** Fails, before anything is started or written, if the command could reach a login. */
export function planIsolation(input: LayoutInput): Planner {
  const { host, options } = input;
  const shares = resolveShares(options, host);
  const logins = [...input.logins.paths, ...listOtherLogins(input.kubeconfigs, host)];
  checkShares(shares, logins);
  const home = userHome(host);
  const path = envOf(host, 'PATH') ?? '/usr/bin:/bin';
  const passed = Object.entries(host.env).filter(([name]) => VARIABLES.test(name) || options.allowEnv?.includes(name));

  const layOut: Planner['layOut'] = ({ kubeconfig, variables, locked }, gateways) => {
    const folder = dirname(kubeconfig);
    const own = bind(realPath(folder), 'writable');
    const shared = shares.map((share) => bind(share.path, share.writable ? 'writable' : 'read-only'));
    const shown = addTools([...systemMounts(realPath(home)), ...shared], input, logins);
    const hidden = [...logins, ...gateways, ...loginPaths('private', 'a private file', '/', ...privateEntries('/etc'))];
    const masks = planMasks(hidden, shown, [...shares.map((share) => share.path), '/etc']);
    const aliases = [home, folder, ...shares.map(({ alias }) => alias)]
      .flatMap(linksTo)
      .filter((link) => !visibilityOf(link.path, shown));
    const mounts = [
      ...shown,
      ...aliases.map((link) => symlink(link.path, link.target)),
      ...locked.flatMap((file) => lockFile(realPath(file), shown)),
      ...masks.mounts,
      own,
      symlink(join(realPath(home), '.kube/config'), kubeconfig),
    ];
    return {
      namespaces: ['--unshare-all', '--cap-drop', 'ALL'],
      mounts: [...mounts, { path: '/', args: [], isSealed: true }],
      env: { ...Object.fromEntries(passed), ...variables, HOME: home, PATH: path },
      watched: masks.watched,
      mayInherit: () => false,
    };
  };
  return { pluginHost: { env: { ...host.env, PATH: withoutWritableFolders(path, shares) }, cwd: '/' }, layOut };
}

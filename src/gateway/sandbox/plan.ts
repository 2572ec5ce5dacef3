// `--isolate`: a bubblewrap sandbox in which the gateway is the only way to the cluster. The way in is `planSandbox`.
import { basename, delimiter, dirname, isAbsolute, join } from 'node:path';
import { isatty } from 'node:tty';
import { KubecredError, usageError } from '../../core/error.js';
import { realPath } from '../../core/files.js';
import { envOf, type Host } from '../../core/host.js';
import { quote } from '../../core/text.js';
import { findCommand } from '../../credentials/exec/find-command.js';
import { userHome } from '../../credentials/state-folder.js';
import { type Kubeconfig, loadKubeconfigFile } from '../../kubeconfig/load.js';
import type { TargetOptions } from '../../kubeconfig/target.js';
import type { SandboxFlags, SandboxKind } from './flags.js';
import { isInside, listLoginPaths, stepsTo } from './login-paths.js';
import { isVisible, type Layout, planMounts } from './mounts.js';
import { checkShares, resolveShares } from './shares.js';

/** How to start bubblewrap. Variables are not arguments, which any user could read. */
export interface SandboxedCommand {
  readonly command: string;
  readonly file: string;
  readonly args: readonly string[];
  readonly env: Readonly<Record<string, string | undefined>>;
}

export interface SandboxRequest {
  readonly command: readonly string[];
  readonly config: Kubeconfig;
  /** The original kubeconfig files. */
  readonly sources: readonly string[];
  readonly options: SandboxFlags & TargetOptions;
  readonly host: Host;
  readonly onProblem: (error: KubecredError) => void;
}

/** What `run` has made for the command. */
export interface RunFiles {
  /** The gateway's kubeconfig, in the run's own folder. */
  readonly kubeconfig: string;
  readonly variables: Readonly<Record<string, string>>;
  /** Files that the command must not change. */
  readonly locked: readonly string[];
}

export interface Sandbox {
  /** For exec plugins, which run outside and must not find anything that the command wrote. */
  readonly pluginHost: Pick<Host, 'env' | 'cwd'>;
  /** Call it once the gateway listens. */
  wrap(files: RunFiles): Promise<SandboxedCommand>;
  close(): Promise<void>;
}

const VARIABLES = /^(?:USER|LOGNAME|SHELL|TERM|COLORTERM|NO_COLOR|TZ|LANG|LANGUAGE|LC_[A-Z]+)$/;
const TOOLS = ['kubectl', 'helm'];
const TOOL_FOLDER = '/run/kubecred/bin';
// A new session keeps the command from typing into the user's shell (TIOCSTI). The network is shared, for the gateway.
const NAMESPACES = ['--unshare-all', '--share-net', '--new-session', '--die-with-parent', '--cap-drop', 'ALL'];

function locateBubblewrap(host: Host): string {
  const found = host.platform === 'linux' ? findCommand('bwrap', host) : undefined;
  if (found?.state === 'runnable') return found.file;
  const isLinux = host.platform === 'linux';
  const summary = `--isolate needs ${isLinux ? 'bwrap, which is not on PATH' : 'Linux'}`;
  const fix = isLinux ? 'Install the package "bubblewrap".' : 'Run the command in a container, with --listen.';
  throw new KubecredError('isolate-unavailable', summary, { fix });
}

function chooseVariables({ allowEnv = [] }: SandboxFlags, { env }: Host): SandboxedCommand['env'] {
  for (const name of allowEnv) {
    if (/^[A-Za-z_]\w*$/.test(name) && !/^(?:HOME|KUBECONFIG)$/.test(name)) continue;
    throw usageError(
      `--allow-env cannot pass ${quote(name.replace(/=.*/s, '=...'))}`,
      'Give only the name of a variable that is set here. HOME and KUBECONFIG are set by --isolate.',
    );
  }
  return Object.fromEntries(Object.entries(env).filter(([name]) => VARIABLES.test(name) || allowEnv.includes(name)));
}

/** Programs on PATH that the sandbox would not see, by the path that they get inside. */
function findTools(names: readonly string[], layout: Layout, host: Host): Map<string, string> {
  const tools = new Map<string, string>();
  for (const name of names) {
    const found = findCommand(name, host);
    if (!found || [found.file, realPath(found.file)].every((path) => isVisible(path, layout))) continue;
    const real = realPath(found.file);
    // A link that an earlier run left in a writable folder must not bring a file in from outside.
    const isPlanted = layout.shares.some(
      ({ path, writable }) => writable && stepsTo(found.file).some((step) => step !== path && isInside(step, path)),
    );
    if (found.state === 'runnable' && !isPlanted) tools.set(join(TOOL_FOLDER, basename(name)), real);
  }
  return tools;
}

/** A new session has no controlling terminal, and full-screen programs open /dev/tty. */
function terminalMount(): string[] {
  const fd = [0, 1, 2].find(isatty);
  return fd === undefined ? [] : ['--dev-bind', realPath(`/proc/self/fd/${fd}`), '/dev/tty'];
}

/** Fails, before anything is started or written, if the command could reach a login. */
export async function planSandbox(kind: SandboxKind, request: SandboxRequest): Promise<Sandbox | undefined> {
  if (kind !== 'isolate') return undefined;
  const { config, sources, options, host } = request;
  const [command = '', ...args] = request.command;
  const shares = resolveShares(options, host);
  const variables = chooseVariables(options, host);
  const behindGateway = sources.filter((path) => !config.location.paths.includes(path));
  const originals = await Promise.all(behindGateway.map((path) => loadKubeconfigFile(path)));
  const files = [...config.files, ...originals.flatMap((file) => file ?? [])];
  const logins = listLoginPaths({ paths: [...config.location.paths, ...sources], files }, options, host);
  checkShares(shares, logins);

  // Under npx, for example, PATH starts with a folder inside the current one.
  const canChange = (folder: string): boolean =>
    !isAbsolute(folder) ||
    shares.some(({ path, writable }) => writable && stepsTo(folder).some((step) => isInside(step, path)));
  const path = envOf(host, 'PATH') ?? '/usr/bin:/bin';
  const safeFolders = path.split(delimiter).filter((folder) => !canChange(folder));
  const pluginHost = { env: { ...host.env, PATH: safeFolders.join(delimiter) || '/usr/bin:/bin' }, cwd: '/' };
  const file = locateBubblewrap({ ...host, ...pluginHost });
  const home = userHome(host);

  const wrap: Sandbox['wrap'] = async ({ kubeconfig, variables: given, locked }) => {
    const folder = dirname(kubeconfig);
    const own = { path: realPath(folder), alias: folder, writable: true };
    const layout = { home, shares: [...shares, own], logins, locked };
    const tools = findTools([...TOOLS, command], layout, host);
    const moved = join(TOOL_FOLDER, basename(command));
    const isMoved = findTools([command], layout, host).size > 0;
    const start = ['--remount-ro', '/', '--chdir', realPath(host.cwd), '--', isMoved ? moved : command, ...args];
    return {
      command,
      file,
      args: [
        ...NAMESPACES,
        ...planMounts(layout),
        ...terminalMount(),
        ...[...tools].flatMap(([inside, real]) => [isVisible(real, layout) ? '--symlink' : '--ro-bind', real, inside]),
        ...start,
      ],
      env: { ...variables, ...given, HOME: home, PATH: TOOL_FOLDER + delimiter + path },
    };
  };
  return { pluginHost, wrap, close: async () => {} };
}

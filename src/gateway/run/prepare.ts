// `kubecred run` gives one command a kubeconfig that needs no exec plugin, through a gateway or through files that are
// kept fresh. The way in is `prepareRun`.
import { join, resolve } from 'node:path';
import type { ConnectOptions } from '../../client/options.js';
import { usageError } from '../../core/error.js';
import { createHost, type Host } from '../../core/host.js';
import { checkListable } from '../../kubeconfig/locate.js';
import { type Kubeconfig, loadKubeconfig } from '../../kubeconfig/load.js';
import { selectEntries } from '../../kubeconfig/select.js';
import { offerAll, offerOne } from '../contexts.js';
import type { Learner } from '../policy/learn.js';
import { detectSandbox, sharedFolder } from '../sandbox.js';
import { pluginEnv, originalPaths } from '../sources.js';
import { createRunFolder } from './folder.js';
import type { IsolatedCommand } from './isolate/isolate.js';
import { checkLimitFlags, type LimitFlags, type Limits, loadLimits } from './limits.js';
import { resolveListenAddress } from './listen.js';
import type { RunPlan, Supply } from './plan.js';

export interface RunOptions extends ConnectOptions, LimitFlags, Pick<RunPlan, 'onProblem'> {
  /** Credentials in files, and no gateway. */
  readonly files?: boolean;
  /** Where the private folder is made. */
  readonly dir?: string;
  readonly allContexts?: boolean;
}

export interface PreparedRun extends Supply {
  /** The value for the command's KUBECONFIG. */
  readonly kubeconfig: string;
  /** With `isolate`, what to start in place of the command. */
  readonly isolated?: IsolatedCommand;
  readonly learner?: Pick<Learner, 'file' | 'save'>;
  readonly warnings: readonly string[];
}

const WILDCARD_WARNING =
  'The gateway listens on every address of this machine. Callers need its secret, but the address of the container bridge would be safer.';

function chooseOffers(config: Kubeconfig, options: RunOptions, host: Host): Pick<RunPlan, 'offers' | 'current'> {
  if (!options.allContexts || config.contexts.size === 0) {
    const offer = offerOne(config, options, host);
    return { offers: [offer], current: offer.name };
  }
  const current = options.context || config.currentContext;
  // It says which contexts there are.
  if (!config.contexts.has(current)) selectEntries(config, { context: options.context });
  return { offers: offerAll(config, options, host), current };
}

/** Makes a kubeconfig that needs no plugin, in a place that `command` can read. Closing it removes every trace. */
export async function prepareRun(
  command: readonly string[],
  options: RunOptions,
  signal: AbortSignal,
): Promise<PreparedRun> {
  checkLimitFlags(options);
  const listen = options.listen === undefined ? undefined : resolveListenAddress(options.listen);
  const outer = createHost(options.host);
  const config = await loadKubeconfig(options, outer);
  const sources = originalPaths(config);
  const base = { ...outer, env: pluginEnv(outer, config, sources) };
  const { offers, current } = chooseOffers(config, options, base);
  if (listen?.port && offers.length > 1) {
    throw usageError('each context needs a port of its own', 'With --all-contexts, give --listen no port.');
  }
  const isolation = options.isolate
    ? await (await import('./isolate/isolate.js')).planIsolation(config, sources, options, base)
    : undefined;
  let hasTerminal = true;
  const host: Host = {
    ...base,
    ...isolation?.pluginHost,
    get interactive(): boolean {
      return hasTerminal && outer.interactive;
    },
  };

  const sandbox = options.dir ? undefined : detectSandbox(command, base);
  const folder = createRunFolder(
    base,
    options.dir ? resolve(base.cwd, options.dir) : sandbox && sharedFolder(sandbox, base),
  );
  const file = join(folder.dir, 'config');
  let limits: Limits | undefined;
  let supply: Supply | undefined;
  const close = async (): Promise<void> => {
    try {
      await supply?.close();
      await limits?.close();
    } finally {
      folder.remove();
    }
  };
  try {
    checkListable(file);
    const { onProblem } = options;
    const namespace = offers.find(({ name }) => name === current)?.namespace ?? 'default';
    limits = await loadLimits(options, base, namespace, onProblem);
    const plan = {
      offers,
      current,
      config,
      sources,
      file,
      folder,
      host,
      options,
      guard: limits?.guard,
      listen,
      onProblem,
    };
    supply = options.files
      ? await (await import('./files.js')).supplyFiles(plan, signal)
      : await (await import('./proxied.js')).supplyGateway(plan, signal);
    // From here on the terminal is the command's. Two readers would steal each other's keys.
    hasTerminal = false;
    const isolated = isolation?.wrap(command, file, limits?.files ?? []);
    const warnings = listen?.isWildcard ? [WILDCARD_WARNING] : [];
    return { kubeconfig: file, isolated, learner: limits?.learner, warnings, close };
  } catch (error) {
    await close();
    throw error;
  }
}

// `kubecred run` gives one command a kubeconfig that needs no exec plugin, through a gateway or through files that are
// kept fresh. The way in is `prepareRun`.
import { join, resolve } from 'node:path';
import type { ConnectOptions } from '../../client/options.js';
import { createHost, type Host } from '../../core/host.js';
import { type Kubeconfig, loadKubeconfig } from '../../kubeconfig/load.js';
import { selectEntries } from '../../kubeconfig/select.js';
import { offerAll, offerOne } from '../contexts.js';
import { checkListable } from '../private-files.js';
import { detectSandbox, sharedFolder } from '../sandbox.js';
import { pluginEnv, originalPaths } from '../sources.js';
import { createRunFolder } from './folder.js';
import type { RunPlan, Supply } from './plan.js';

export interface RunOptions extends ConnectOptions, Pick<RunPlan, 'onProblem'> {
  /** Credentials in files, and no gateway. */
  readonly files?: boolean;
  /** Where the private folder is made. */
  readonly dir?: string;
  readonly allContexts?: boolean;
}

export interface PreparedRun extends Supply {
  /** The value for the command's KUBECONFIG. */
  readonly kubeconfig: string;
}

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
  const outer = createHost(options.host);
  const config = await loadKubeconfig(options, outer);
  const sources = originalPaths(config);
  let hasTerminal = true;
  const host: Host = {
    ...outer,
    env: pluginEnv(outer, config, sources),
    get interactive(): boolean {
      return hasTerminal && outer.interactive;
    },
  };
  const chosen = chooseOffers(config, options, host);

  const sandbox = options.dir ? undefined : detectSandbox(command, host);
  const folder = createRunFolder(
    host,
    options.dir ? resolve(host.cwd, options.dir) : sandbox && sharedFolder(sandbox, host),
  );
  const file = join(folder.dir, 'config');
  const plan = { ...chosen, config, sources, file, host, options, onProblem: options.onProblem };
  try {
    checkListable(file);
    const supply = options.files
      ? await (await import('./files.js')).supplyFiles(plan, signal)
      : await (await import('./proxied.js')).supplyGateway(plan, signal);
    // From here on the terminal is the command's. Two readers would steal each other's keys.
    hasTerminal = false;
    return { kubeconfig: file, close: () => supply.close().finally(() => folder.remove()) };
  } catch (error) {
    folder.remove();
    throw error;
  }
}

// `kubecred run` gives one command a kubeconfig that needs no exec plugin, through a gateway or through files that are
// kept fresh. The way in is `prepareRun`.
import { basename, join, resolve } from 'node:path';
import type { ConnectOptions } from '../../client/options.js';
import { usageError } from '../../core/error.js';
import { createHost, type Host } from '../../core/host.js';
import { locateStateFolder } from '../../credentials/state-folder.js';
import { checkListable } from '../../kubeconfig/locate.js';
import { type Kubeconfig, loadKubeconfig } from '../../kubeconfig/load.js';
import { selectEntries } from '../../kubeconfig/select.js';
import { offerAll, offerOne } from '../contexts.js';
import type { Stage } from '../exchange.js';
import type { RecordedWrite } from '../policy/journal.js';
import type { Learner } from '../policy/learn.js';
import { detectSandbox, sharedFolder } from '../confined-app.js';
import type { SandboxedCommand } from '../sandbox/plan.js';
import { findExposure } from '../sandbox/views.js';
import { pluginEnv, originalPaths } from '../sources.js';
import { createRunFolder, type RunFolder } from './folder.js';
import { RUN_VARIABLE } from './inside.js';
import { checkLimitFlags, chooseSandbox, type LimitFlags, type RunLimits, loadLimits } from './limits.js';
import { resolveListenAddress } from './listen.js';
import type { RunPlan, Supply } from './plan.js';

export interface RunOptions extends ConnectOptions, LimitFlags, Pick<RunPlan, 'onProblem'> {
  /** Credentials in files, and no gateway. */
  readonly files?: boolean;
  /** Where the private folder is made. */
  readonly dir?: string;
  readonly allContexts?: boolean;
  /** Sees each request that is forwarded, with its reply or its error. */
  readonly observe?: Stage;
}

export interface PreparedRun extends Supply {
  /** What to add to the command's environment. */
  readonly variables: Readonly<Record<string, string>>;
  /** What to start in place of the command. It has `variables` already. */
  readonly sandboxed?: SandboxedCommand;
  readonly learner?: Pick<Learner, 'file' | 'save'>;
  /** What a limited or recorded command has changed. It is complete once the run is closed. */
  readonly changes: readonly RecordedWrite[];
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

/** The folder must be one that no other run's sandbox shows. */
function createUnseenFolder(host: Host, parent?: string): RunFolder {
  const folder = createRunFolder(host, parent);
  const exposure = findExposure(folder.dir, host);
  if (!exposure) return folder;
  folder.remove();
  if (parent !== undefined) throw exposure;
  // That run has another TMPDIR or XDG_RUNTIME_DIR. Every sandbox hides the state folder.
  return createUnseenFolder(host, locateStateFolder(host));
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
  const kind = chooseSandbox(options);
  const request = { command, config, sources, options, host: base, onProblem: options.onProblem };
  const sandbox = kind && (await (await import('../sandbox/plan.js')).planSandbox(kind, request));
  let hasTerminal = true;
  const host: Host = {
    ...base,
    ...sandbox?.pluginHost,
    get interactive(): boolean {
      return hasTerminal && outer.interactive;
    },
  };

  const app = options.dir ? undefined : detectSandbox(command, base);
  const folder = createUnseenFolder(
    base,
    options.dir ? resolve(base.cwd, options.dir) : app && sharedFolder(app, base),
  );
  const file = join(folder.dir, 'config');
  let limits: RunLimits | undefined;
  let supply: Supply | undefined;
  const close = async (): Promise<void> => {
    try {
      await sandbox?.close();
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
    limits = await loadLimits(options, base, namespace);
    const description = `${basename(command[0] ?? '')}, under kubecred run (process ${process.pid})`;
    const plan = {
      offers,
      current,
      config,
      sources,
      folder,
      host,
      options,
      holder: { kind: 'run', description, policy: limits?.policy, journal: limits?.journal } as const,
      observers: [limits?.learner?.observe, options.observe].filter((stage) => stage !== undefined),
      listen,
      onProblem,
    };
    supply = options.files
      ? await (await import('./files.js')).supplyFiles(plan, signal)
      : await (await import('./proxied.js')).supplyGateway(plan, signal);
    // From here on the terminal is the command's. Two readers would steal each other's keys.
    hasTerminal = false;
    const variables = { KUBECONFIG: file, [RUN_VARIABLE]: file };
    const sandboxed = await sandbox?.wrap({ kubeconfig: file, variables, locked: limits?.files ?? [] });
    const warnings = listen?.isWildcard ? [WILDCARD_WARNING] : [];
    return { variables, sandboxed, learner: limits?.learner, changes: limits?.changes ?? [], warnings, close };
  } catch (error) {
    await close();
    throw error;
  }
}

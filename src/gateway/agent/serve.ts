import { existsSync, rmSync, statSync, truncateSync } from 'node:fs';
import { delimiter, dirname } from 'node:path';
import type { ConnectOptions } from '../../client/options.js';
import { KubecredError } from '../../core/error.js';
import { ifPossible, MIB } from '../../core/files.js';
import { createHost, type Host } from '../../core/host.js';
import { withLock } from '../../core/lock.js';
import { ensurePrivateFolder } from '../../core/private-folder.js';
import { onAbort, sleep } from '../../core/wait.js';
import { userHome } from '../../credentials/state-folder.js';
import { loadLoopbackCertificate } from '../certificate.js';
import { loadPresence } from '../control/client.js';
import { type ControlServer, createControlServer } from '../control/server.js';
import { findAgent } from './control-client.js';
import { resolveSources } from './follow-sources.js';
import { createHandlers } from './handlers.js';
import { OPERATIONS } from './protocol.js';
import { createService, type Service, type ServiceOptions } from './service.js';
import { selectSourceSet } from './source-sets.js';
import { type AgentPaths, loadState, locateAgent, saveStored } from './state.js';

export type AgentOptions = Pick<ConnectOptions, 'execTimeout' | 'requestTimeout' | 'host'> &
  Pick<ServiceOptions, 'onTraffic' | 'onProblem' | 'kubeconfig'>;

const TICK_MS = 500;
const MAX_LOG_BYTES = 16 * MIB;

/** Nobody is there to answer a plugin, and what it prints may hold a secret, so that goes to no log. */
function unattended(outer: Host, sources: readonly string[]): Host {
  // A plugin that calls kubectl must not be led back into the agent that waits for it.
  const env = { ...outer.env, KUBECONFIG: sources.join(delimiter) };
  return {
    ...outer,
    env,
    interactive: false,
    onHelperStderr: () => {},
    get cwd(): string {
      return existsSync(outer.cwd) ? outer.cwd : userHome(outer);
    },
  };
}

async function open(
  paths: AgentPaths,
  outer: Host,
  options: AgentOptions,
  onStop: () => void,
  signal: AbortSignal,
): Promise<{ service: Service; control: ControlServer }> {
  const rival = await findAgent(paths, signal);
  if (rival) {
    throw new KubecredError('agent-already-running', `the agent is already running (process ${rival.pid})`, {
      fix: 'Use that one, or end it first:\n  kubecred agent stop',
    });
  }
  const state = loadState(paths);
  const { sources, parsed } = await resolveSources(options.kubeconfig, outer, state);
  const selected = selectSourceSet(state, sources, paths);
  ensurePrivateFolder(dirname(selected.paths.kubeconfig));
  const certificate = await loadLoopbackCertificate(paths.stateFolder, signal);
  const settings = { ...options, ...selected, host: unattended(outer, sources), sources, parsed, certificate };
  const service = await createService(settings);
  let control: ControlServer | undefined;
  try {
    await service.sync(true);
    control = await createControlServer(certificate, OPERATIONS, createHandlers(service, settings), onStop);
    saveStored(paths.presence, control.presence);
    return { service, control };
  } catch (error) {
    control?.close();
    await service.close();
    throw error;
  }
}

/** Is the user's agent until it is told to stop, `signal` fires, or its folder is deleted. */
export async function serveAgent(options: AgentOptions, onReady: () => void, signal: AbortSignal): Promise<void> {
  const host = createHost(options.host);
  const paths = locateAgent(host);
  for (const folder of [paths.stateFolder, paths.folder]) ensurePrivateFolder(folder);
  const stopping = new AbortController();
  const stop = (): void => stopping.abort();
  const { service, control } = await withLock(paths.presence, () => open(paths, host, options, stop, signal), signal);
  const release = onAbort(signal, stop);
  // Without its presence file no command could reach this agent, and a second one could start beside it.
  const isTheAgent = (): boolean => {
    try {
      return loadPresence(paths.presence)?.secret === control.presence.secret;
    } catch {
      // Being out of file descriptors for a moment is no reason to stop.
      return existsSync(paths.presence);
    }
  };
  try {
    onReady();
    for (;;) {
      await sleep(TICK_MS, stopping.signal).catch(() => {});
      if (stopping.signal.aborted || !isTheAgent()) break;
      await service.sync(false);
      ifPossible(() => statSync(paths.log).size > MAX_LOG_BYTES && truncateSync(paths.log));
    }
  } finally {
    release();
    await service.close();
    if (isTheAgent()) rmSync(paths.presence, { force: true });
    control.close();
  }
}

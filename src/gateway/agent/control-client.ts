import { ignoring, KubecredError } from '../../core/error.js';
import { checkPrivateFolder } from '../../core/private-folder.js';
import { usesPowerShell } from '../../core/shell-command.js';
import { withDeadline } from '../../core/wait.js';
import { loadPresence, post, type Presence, STOP_PATH } from '../control/client.js';
import { type Ask, createAsk } from '../control/protocol.js';
import { type Description, OPERATIONS } from './protocol.js';
import type { AgentPaths } from './state.js';

export interface AgentClient extends Description {
  readonly ask: Ask<typeof OPERATIONS>;
}

const TIMEOUT_MS = 30_000;

export function notRunningError(): KubecredError {
  return new KubecredError('agent-not-running', 'the agent is not running', {
    fix: 'Start it:\n  kubecred agent start',
  });
}

function postToAgent(presence: Presence, path: string, input: unknown, signal?: AbortSignal): ReturnType<typeof post> {
  const { pid } = presence;
  const [show, end] = usesPowerShell(process) ? ['Get-Process -Id', 'Stop-Process -Force -Id'] : ['ps -p', 'kill -9'];
  const silent = (): Error =>
    new KubecredError('agent-unresponsive', `the agent (process ${pid}) does not answer`, {
      fix: `Check that this process is the agent, then end it and start another:\n  ${show} ${pid}\n  ${end} ${pid}; kubecred agent start`,
    });
  return withDeadline(TIMEOUT_MS, silent, signal, (limit) => post(presence, path, input, limit));
}

function findPresence({ stateFolder, folder, presence }: AgentPaths): Presence | undefined {
  return checkPrivateFolder(stateFolder) && checkPrivateFolder(folder) ? loadPresence(presence) : undefined;
}

/** The user's agent, if one answers. */
export async function findAgent(paths: AgentPaths, signal?: AbortSignal): Promise<AgentClient | undefined> {
  const presence = findPresence(paths);
  if (!presence) return undefined;
  const ask = createAsk(
    OPERATIONS,
    async (path, input) => (await postToAgent(presence, path, input, signal)) ?? Promise.reject(notRunningError()),
  );
  const description = await ask('describe', {}).catch(ignoring('agent-not-running'));
  return description && { ...description, ask };
}

/** Resolves once the agent has ended, to whether there was one. */
export async function stopAgent(paths: AgentPaths, signal?: AbortSignal): Promise<boolean> {
  const presence = findPresence(paths);
  return (presence && (await postToAgent(presence, STOP_PATH, {}, signal)))?.status === 202;
}

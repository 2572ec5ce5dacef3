import { request } from 'node:https';
import * as v from 'valibot';
import { parseJson } from '../../core/encoding.js';
import { ignoring, KubecredError } from '../../core/error.js';
import { MIB } from '../../core/files.js';
import { checkPrivateFolder } from '../../core/private-folder.js';
import { isRunning } from '../../core/processes.js';
import { readUpTo } from '../../core/streams.js';
import { usesPowerShell } from '../../core/text.js';
import { abortable, withDeadline } from '../../core/wait.js';
import {
  type Description,
  fromProblem,
  type Input,
  OPERATIONS,
  type Operation,
  type Output,
  problemSchema,
  STOP_PATH,
  versionMismatchError,
} from './protocol.js';
import { type AgentPaths, loadPresence, type Presence } from './state.js';

export interface AgentClient extends Description {
  ask<Name extends Operation>(name: Name, input: Input<Name>): Promise<Output<Name>>;
}

const TIMEOUT_MS = 30_000;

export function notRunningError(): KubecredError {
  return new KubecredError('agent-not-running', 'the agent is not running', {
    fix: 'Start it:\n  kubecred agent start',
  });
}

/** Whatever else has taken a dead agent's port lacks its certificate, so it is told nothing. */
function post(presence: Presence, path: string, input: unknown, signal?: AbortSignal): Promise<[number, Buffer]> {
  const { pid, port, ca, secret } = presence;
  const [show, end] = usesPowerShell(process) ? ['Get-Process -Id', 'Stop-Process -Force -Id'] : ['ps -p', 'kill -9'];
  const silent = (): Error =>
    new KubecredError('agent-unresponsive', `the agent (process ${pid}) does not answer`, {
      fix: `Check that this process is the agent, then end it and start another:\n  ${show} ${pid}\n  ${end} ${pid}; kubecred agent start`,
    });
  return withDeadline(TIMEOUT_MS, silent, signal, (limit) => {
    const answer = new Promise<[number, Buffer]>((resolve, reject) => {
      const headers = { authorization: `Bearer ${secret}` };
      const options = { host: '127.0.0.1', port, path, method: 'POST', headers, ca, rejectUnauthorized: true };
      let answered = false;
      const outgoing = request({ ...options, agent: false, signal: limit }, (response) => {
        answered = true;
        const status = response.statusCode ?? 0;
        // The answer to a stop is cut short by the end of the process.
        readUpTo(response, 64 * MIB).then(
          ({ bytes }) => resolve([status, bytes]),
          () => (path === STOP_PATH ? resolve([status, Buffer.alloc(0)]) : reject(notRunningError())),
        );
      });
      outgoing.on('error', () => answered || reject(notRunningError())).end(JSON.stringify(input));
    });
    return abortable(answer, limit);
  });
}

function findPresence(paths: AgentPaths): Presence | undefined {
  const presence = checkPrivateFolder(paths.stateFolder) && checkPrivateFolder(paths.folder) && loadPresence(paths);
  return presence && isRunning(presence.pid) ? presence : undefined;
}

function ifRunning<T>(pending: Promise<T>): Promise<T | undefined> {
  return pending.catch(ignoring('agent-not-running'));
}

/** The user's agent, if one answers. */
export async function findAgent(paths: AgentPaths, signal?: AbortSignal): Promise<AgentClient | undefined> {
  const presence = findPresence(paths);
  if (!presence) return undefined;
  const ask: AgentClient['ask'] = async (name, input) => {
    const [status, bytes] = await post(presence, `/v1/${name}`, input, signal);
    const body = parseJson(bytes.toString());
    if (status === 401) throw notRunningError();
    if (status !== 200) throw v.is(problemSchema, body) ? fromProblem(body) : versionMismatchError();
    const parsed = v.safeParse(OPERATIONS[name].output, body);
    if (!parsed.success) throw versionMismatchError();
    return parsed.output as never;
  };
  const description = await ifRunning(ask('describe', {}));
  return description && { ...description, ask };
}

/** Resolves once the agent has ended, to whether there was one. */
export async function stopAgent(paths: AgentPaths, signal?: AbortSignal): Promise<boolean> {
  const presence = findPresence(paths);
  const [status] = (presence && (await ifRunning(post(presence, STOP_PATH, {}, signal)))) ?? [];
  return status === 202;
}

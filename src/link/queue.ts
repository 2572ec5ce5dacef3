import { createGate, type Gate } from './gate.js';
import { parseLinkSpec } from './record.js';
import type { SecretObject } from './secrets.js';

/** Runs the work on a link when its turn comes. The work returns whether the link is healthy. */
export type Queue = (record: SecretObject, work: () => Promise<boolean>) => Promise<unknown>;

const WIDTH = 64;
const WIDTH_FOR_ONE_SERVER = 16;
const TIMEOUT_MS = 2000;
const BUSY = 0.8;

function serverOf(record: SecretObject): string {
  try {
    return new URL(parseLinkSpec(record).server).origin;
  } catch {
    return '';
  }
}

/** Whether this process has hardly been idle lately. Then work is late for want of CPU, not of an answer. */
function createBusyCheck(): () => boolean {
  let since = performance.eventLoopUtilization();
  let isBusy = false;
  return () => {
    const { idle, active, utilization } = performance.eventLoopUtilization(since);
    if (idle + active >= TIMEOUT_MS / 2) [since, isBusy] = [performance.eventLoopUtilization(), utilization > BUSY];
    return isBusy;
  };
}

/** Links queue for their own server first, so that a slow one is never swamped, and holds up only its own. */
export function createQueue(): Queue {
  const all = createGate(WIDTH, TIMEOUT_MS, createBusyCheck());
  const servers = new Map<string, { readonly gate: Gate; users: number }>();
  return (record, work) => {
    const server = serverOf(record);
    const own = servers.get(server) ?? { gate: createGate(WIDTH_FOR_ONE_SERVER), users: 0 };
    servers.set(server, own);
    own.users += 1;
    return own.gate(() => all(work, Boolean)).finally(() => --own.users === 0 && servers.delete(server));
  };
}

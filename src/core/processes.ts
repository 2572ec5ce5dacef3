import { createHash } from 'node:crypto';
import { readFileSync, readlinkSync } from 'node:fs';
import { hostname } from 'node:os';
import { systemCode } from './error.js';
import { ifPossible } from './files.js';

/** A short name for where process IDs have one meaning: one machine, and on Linux one namespace. */
export function processSpace(): string {
  const namespace = ifPossible(() => ` ${readlinkSync('/proc/self/ns/pid')}`) ?? '';
  return createHash('sha256')
    .update(hostname() + namespace)
    .digest('hex')
    .slice(0, 8);
}

export function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return systemCode(error) !== 'ESRCH';
  }
}

/** From proc_pid_stat(5), on Linux. The start time tells a process from a later one with the same ID. */
export function readProcess(pid: number): { readonly startTime: string; readonly hasExited: boolean } | undefined {
  const stat = ifPossible(() => readFileSync(`/proc/${pid}/stat`, 'latin1'));
  // After `unshare --pid`, /proc may still show the processes of the outer namespace.
  if (!stat || ifPossible(() => readlinkSync('/proc/self')) !== String(process.pid)) return undefined;
  const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
  return { startTime: fields[19] ?? '0', hasExited: fields[0] === 'Z' };
}

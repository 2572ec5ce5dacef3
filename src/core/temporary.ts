// A temporary file's name says which process made it, so that the next one can remove what a killed process left.
import { randomBytes } from 'node:crypto';
import { lstatSync, readdirSync, type BigIntStats, unlinkSync } from 'node:fs';
import { join } from 'node:path';
import { ifPossible } from './files.js';
import { isRunning, processSpace, readProcess } from './processes.js';

const NAME = /^\.kubecred-(\d{1,10})-(\d+)-([\da-f]{8})-[\da-f]{8}\.tmp$/;
// Far longer than any write or token refresh takes.
const ABANDONED_AFTER_MS = 10 * 60_000;

export interface Temporary {
  readonly name: string;
  readonly stats: BigIntStats;
  readonly pid: number;
  /** `unknown` for a process in another container or on another machine, and where its ID may have been reused. */
  readonly creator: 'running' | 'ended' | 'unknown';
}

export function temporaryName(): string {
  const startTime = readProcess(process.pid)?.startTime ?? 0;
  return `.kubecred-${process.pid}-${startTime}-${processSpace()}-${randomBytes(4).toString('hex')}.tmp`;
}

function creatorOf(pid: number, startTime: string, space: string): Temporary['creator'] {
  if (space !== processSpace()) return 'unknown';
  if (!isRunning(pid)) return 'ended';
  const found = readProcess(pid);
  if (!found || startTime === '0') return 'unknown';
  return found.startTime === startTime && !found.hasExited ? 'running' : 'ended';
}

export function listTemporaries(dir: string): Temporary[] {
  return (ifPossible(() => readdirSync(dir)) ?? []).flatMap((name) => {
    const [, pid, startTime = '', space = ''] = NAME.exec(name) ?? [];
    const stats = pid && ifPossible(() => lstatSync(join(dir, name), { bigint: true }));
    return stats ? [{ name, stats, pid: Number(pid), creator: creatorOf(Number(pid), startTime, space) }] : [];
  });
}

/** A file with a second link is a lock, which only its next holder may take away. */
export function removeAbandoned(dir: string): void {
  for (const { name, stats, creator } of listTemporaries(dir)) {
    const isOld = Date.now() - Number(stats.mtimeMs) > ABANDONED_AFTER_MS;
    const isAbandoned = creator === 'ended' || (creator === 'unknown' && isOld);
    if (isAbandoned && stats.nlink === 1n) ifPossible(() => unlinkSync(join(dir, name)));
  }
}

import { readFile } from 'node:fs/promises';

/** One measured figure, beside its target. */
export interface Figure {
  readonly name: string;
  /** A ratio to a peer in the same run, unless `unit` says otherwise. */
  readonly value: number;
  readonly unit?: string;
  readonly atLeast?: number;
  readonly atMost?: number;
  /** The raw numbers behind the value. */
  readonly detail?: string;
}

/** Each file of `suites/` exports one as `measure`. It starts and stops all that it needs. */
export type Suite = () => Promise<readonly Figure[]>;

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return ((sorted[(sorted.length - 1) >> 1] ?? NaN) + (sorted[sorted.length >> 1] ?? NaN)) / 2;
}

/** Milliseconds. */
export async function timed(work: () => Promise<unknown>): Promise<number> {
  const started = performance.now();
  await work();
  return performance.now() - started;
}

/**
 * The median milliseconds of each contender. They take turns, with a different one first in each round, so that a
 * change in the machine's load hits all alike. One round before the count warms them up.
 */
export async function interleave<Name extends string>(
  rounds: number,
  contenders: Readonly<Record<Name, () => Promise<unknown>>>,
): Promise<Record<Name, number>> {
  const entries = Object.entries<() => Promise<unknown>>(contenders).map(([name, work]) => ({
    name,
    work,
    times: [] as number[],
  }));
  for (let round = 0; round <= rounds; round++) {
    const first = round % entries.length;
    for (const { work, times } of [...entries.slice(first), ...entries.slice(0, first)]) times.push(await timed(work));
  }
  return Object.fromEntries(entries.map(({ name, times }) => [name, median(times.slice(1))])) as Record<Name, number>;
}

/** The most memory that a running process has held, in megabytes. Linux only. */
export async function peakMegabytes(pid: number): Promise<number> {
  const status = await readFile(`/proc/${pid}/status`, 'utf8');
  return (Number(/VmHWM:\s*(\d+)/.exec(status)?.[1]) * 1024) / 1e6;
}

export function formatMs(ms: number): string {
  return `${ms.toFixed(ms < 10 ? 2 : 0)} ms`;
}

/** JavaScript for a program's own peak memory, in KiB. Its `maxRSS` would include that of the process that started it. */
export const OWN_PEAK_KIB = `Number(/VmHWM:\\s*(\\d+)/.exec(process.getBuiltinModule('fs').readFileSync('/proc/self/status', 'utf8'))[1])`;

import type { Duplex } from 'node:stream';

/** Copies bytes both ways. One side may finish writing and go on reading. */
export function joinSockets(a: Duplex, b: Duplex): void {
  for (const [from, to] of [
    [a, b],
    [b, a],
  ] as const) {
    from.allowHalfOpen = true;
    from.on('error', () => to.destroy()).on('close', () => to.end(() => to.destroy()));
    from.pipe(to);
  }
  if (a.destroyed) b.destroy();
}

import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { MIB } from '../../core/files.js';

const COLLECT_EVERY_BYTES = 2 * MIB;

/**
 * Tunes this process for a long life in the background, and returns the function to tell of the bytes that it relays.
 * V8 frees spent buffers only when its own heap fills, so left alone it lets a stream pile up 100 MB of them. Its
 * optimizing compilers take another 15 MB, and gain nothing where the work is TLS.
 */
export function keepMemoryLow(): (bytes: number) => void {
  for (const flag of ['--semi-space-growth-factor=1', '--no-turbofan', '--no-maglev', '--expose-gc']) {
    setFlagsFromString(flag);
  }
  const collect: ((options: object) => void) | undefined = runInNewContext('globalThis.gc');
  let relayed = 0;
  return (bytes) => {
    relayed += bytes;
    if (relayed < COLLECT_EVERY_BYTES) return;
    relayed = 0;
    collect?.({ type: 'minor' });
  };
}

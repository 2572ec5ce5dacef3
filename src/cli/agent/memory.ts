import { statSync } from 'node:fs';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { ifPossible, MIB } from '../../core/files.js';
import type { Host } from '../../core/host.js';
import { locateKubeconfig } from '../../kubeconfig/locate.js';

const COLLECT_EVERY_BYTES = 2 * MIB;

/** Settings that save memory make YAML several times slower to read, and such a file needs the memory anyway. */
export function hasLargeKubeconfig(kubeconfig: string | undefined, host: Host): boolean {
  return locateKubeconfig(kubeconfig, host).paths.some((path) => (ifPossible(() => statSync(path).size) ?? 0) > MIB);
}

/**
 * Tunes this process for a long life in the background, and returns the function to tell of the bytes that it relays.
 * V8 frees spent buffers only when its own heap fills, so left alone it lets a stream pile up 100 MB of them. Its
 * optimizing compilers take another 15 MB, and gain nothing where the work is TLS.
 */
export function keepMemoryLow(isLarge: boolean): (bytes: number) => void {
  const savings = isLarge ? [] : ['--semi-space-growth-factor=1', '--no-turbofan', '--no-maglev'];
  for (const flag of [...savings, '--expose-gc']) {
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

import { readdirSync } from 'node:fs';
import { onTestFinished } from 'vitest';
import type { Scratch } from '../../lab/index.js';

const CORE = new URL('../../dist/lib/core/', import.meta.url);

/** Arguments for Node to run `code` with `fs` and the built writer and lock in scope. */
export const script = (code: string) => [
  '--input-type=module',
  '-e',
  `import fs from 'node:fs';
   import { withLock } from '${CORE}lock.js';
   import { reserveWrite, writeAtomic } from '${CORE}write.js';
   ${code}`,
];

/** Starts a script that runs until it is killed, at the latest when the test ends. */
export function startScript(scratch: Scratch, code: string) {
  const running = scratch.start(process.execPath, script(`setInterval(() => {}, 1000); ${code}`));
  const kill = (signal = 'SIGKILL') => (running.child.kill(signal), running.result);
  onTestFinished(() => kill());
  return { ...running, kill };
}

export const namesIn = (dir: string) => readdirSync(dir).sort();

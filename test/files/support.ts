import { readdirSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { buildSync } from 'esbuild';
import { onTestFinished } from 'vitest';
import type { Scratch } from '../../lab/index.js';

const [core] = buildSync({
  stdin: {
    contents: "export * from './lock.ts'; export * from './write.ts';",
    resolveDir: fileURLToPath(new URL('../../src/core', import.meta.url)),
  },
  bundle: true,
  format: 'iife',
  globalName: 'core',
  platform: 'node',
  minify: true,
  write: false,
}).outputFiles;

/** Arguments for Node to run `code` with `fs`, the writer and the lock in scope. */
const script = (code: string) => [
  '-e',
  `${core.text}; const { withLock, reserveWrite, writeAtomic } = core; (async () => { ${code} })()`,
];

/** Starts a script that runs until it is killed, at the latest when the test ends. */
export function startScript(scratch: Scratch, code: string) {
  const running = scratch.start(process.execPath, script(`setInterval(() => {}, 1000); ${code}`));
  const kill = (signal = 'SIGKILL') => (running.child.kill(signal), running.result);
  onTestFinished(() => kill());
  return { ...running, kill };
}

export const namesIn = (dir: string) => readdirSync(dir).sort();

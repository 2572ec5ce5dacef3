// Emits the library with tsc, and the CLI as a split bundle, which starts faster than the same code as many modules.
import { execFileSync } from 'node:child_process';
import { chmodSync, rmSync } from 'node:fs';
import { build } from 'esbuild';

rmSync('dist', { recursive: true, force: true });
execFileSync(process.execPath, ['node_modules/typescript/bin/tsc', '-p', 'tsconfig.build.json'], { stdio: 'inherit' });

await build({
  entryPoints: ['src/cli/main.ts'],
  outdir: 'dist/cli',
  bundle: true,
  splitting: true,
  format: 'esm',
  platform: 'node',
  target: 'node20',
  // Loaded on demand only, so bundling gains nothing, and a CommonJS package would lose its named exports.
  external: [
    '@peculiar/x509',
    'cross-spawn',
    'diff',
    'pidtree',
    'prom-client',
    'reflect-metadata',
    'socks',
    'write-file-atomic',
    'yaml',
  ],
  banner: {
    js: "import { createRequire as __createRequire } from 'node:module'; const require = __createRequire(import.meta.url);",
  },
  logLevel: 'warning',
});
chmodSync('dist/cli/main.js', 0o755);

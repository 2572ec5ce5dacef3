// Emits the library with tsc, and the CLI as one CommonJS bundle. That starts far faster than ES modules: Node needs no
// asynchronous loader, and a module that is imported on demand is only skimmed until then.
import { execFileSync } from 'node:child_process';
import { chmodSync, rmSync, writeFileSync } from 'node:fs';
import { build } from 'esbuild';

rmSync('dist', { recursive: true, force: true });
execFileSync(process.execPath, ['node_modules/typescript/bin/tsc', '-p', 'tsconfig.build.json'], { stdio: 'inherit' });

await build({
  entryPoints: ['src/cli/main.ts'],
  outdir: 'dist/cli',
  bundle: true,
  format: 'cjs',
  platform: 'node',
  target: 'node20',
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 200,
  // Few commands need these, so the others should not pay for skimming them. Take the default export of such an ES
  // module with import(): a static import would become a require, and give the whole module.
  external: [
    '@bomb.sh/tab',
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
  logLevel: 'warning',
});
writeFileSync('dist/cli/package.json', '{ "type": "commonjs" }\n');
chmodSync('dist/cli/main.js', 0o755);

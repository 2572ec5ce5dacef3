// Emits the library with tsc, and the CLI as a CommonJS bundle. That starts far faster than ES modules: Node needs no
// asynchronous loader, and a module that is imported on demand is only skimmed until then.
import { execFileSync } from 'node:child_process';
import { readdirSync, rmSync, writeFileSync } from 'node:fs';
import { build } from 'esbuild';

rmSync('dist', { recursive: true, force: true });
execFileSync(process.execPath, ['node_modules/typescript/bin/tsc', '-p', 'tsconfig.build.json'], { stdio: 'inherit' });

const cli = {
  entryPoints: ['src/cli/main.ts'],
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
};
await build({ ...cli, outfile: 'dist/cli/all.js' });

// Scripts call `request` in loops. It has a bundle of its own, a quarter of the size, for when it is the first word.
const otherCommands = readdirSync('src/cli/commands')
  .filter((file) => file !== 'request.ts')
  .map((file) => `./commands/${file.replace(/ts$/, 'js')}`);
await build({ ...cli, outfile: 'dist/cli/request.js', external: [...cli.external, ...otherCommands] });

const launcher = "#!/usr/bin/env node\nrequire(process.argv[2] === 'request' ? './request.js' : './all.js');\n";
writeFileSync('dist/cli/main.js', launcher, { mode: 0o755 });
writeFileSync('dist/cli/package.json', '{ "type": "commonjs" }\n');

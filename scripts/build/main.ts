// npm run build.
//   dist/lib     the library as ES modules, which import their dependencies, and as CommonJS for Jest
//   dist/cli     the command line as CommonJS with every package bundled, which starts far faster than ES modules
//   dist/vendor  large packages, which the CommonJS builds load on demand
import { execFileSync } from 'node:child_process';
import { chmodSync, cpSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { type BuildOptions, build, type Metafile, type Plugin } from 'esbuild';
import { cacheCommand, cacheWhole } from './code-cache.js';
import { copyPublicDeclarations } from './declarations.js';
import { formatBillOfMaterials, formatNotices } from './notices.js';
import { checkDependencies, listBundled, requireCommonJsDependencies } from './packages.js';
import { buildVendor, listVendorEntryPoints, useVendor } from './vendor.js';

/** By the name of the built file, which `exports` in package.json gives. */
const LIBRARY: Readonly<Record<string, string>> = {
  index: 'index',
  'client-node': 'client-node/index',
  eks: 'eks/index',
  gke: 'gke/index',
  aks: 'aks/index',
};

/** commander loads node:child_process at start-up for a feature that kubecred does not use, which costs 2 ms. */
const withoutSubcommandPrograms: Plugin = {
  name: 'without-subcommand-programs',
  setup(build) {
    build.onResolve({ filter: /^node:child_process$/ }, ({ path, importer }) =>
      /[\\/]commander[\\/]/.test(importer) ? { path, namespace: 'empty' } : null,
    );
    build.onLoad({ filter: /./, namespace: 'empty' }, () => ({ contents: '' }));
  },
};

async function bundle(options: BuildOptions): Promise<Metafile> {
  const { metafile } = await build({
    bundle: true,
    platform: 'node',
    target: 'node20',
    external: ['@kubernetes/client-node'],
    plugins: [useVendor, withoutSubcommandPrograms],
    legalComments: 'none',
    logLevel: 'warning',
    ...options,
    metafile: true,
  });
  return metafile;
}

/** A module that is imported on demand stays in the bundle, and is only skimmed until then. */
const commonJs: BuildOptions = {
  format: 'cjs',
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 200,
  supported: { 'dynamic-import': false },
  // The single executable has no files.
  define: { 'import.meta.url': '""' },
};

/** One bundle serves all entry points, so that they share one KubecredError. */
function buildCommonJsLibrary(): Promise<Metafile> {
  const names = Object.keys(LIBRARY);
  const contents = names.map((name) => `exports['${name}'] = () => require('./src/${LIBRARY[name]}.ts');`).join('\n');
  return bundle({
    ...commonJs,
    stdin: { contents, resolveDir: '.' },
    plugins: [requireCommonJsDependencies, useVendor],
    define: { 'import.meta.url': '__filename' },
    outfile: 'dist/lib/all.cjs',
  }).finally(() => {
    for (const name of names)
      writeFileSync(`dist/lib/${name}.cjs`, `module.exports = require('./all.cjs')['${name}']();\n`);
  });
}

rmSync('dist', { recursive: true, force: true });
const otherCommands = readdirSync('src/cli/commands')
  .filter((file) => file !== 'request.ts')
  .map((file) => `./commands/${file.replace(/ts$/, 'js')}`);

const [library, ...bundles] = await Promise.all([
  bundle({
    entryPoints: Object.entries(LIBRARY).map(([out, file]) => ({ in: `src/${file}.ts`, out })),
    format: 'esm',
    splitting: true,
    packages: 'external',
    plugins: [],
    outdir: 'dist/lib',
  }),
  buildCommonJsLibrary(),
  bundle({ ...commonJs, entryPoints: ['src/cli/main.ts'], outfile: 'dist/cli/all.cjs' }),
  bundle({
    ...commonJs,
    entryPoints: ['src/cli/main.ts'],
    outfile: 'dist/cli/request.cjs',
    external: otherCommands,
    minify: true,
  }),
  bundle({ ...commonJs, entryPoints: ['src/cli/get-token-main.ts'], outfile: 'dist/cli/get-token.cjs' }),
  bundle({
    ...commonJs,
    entryPoints: ['src/cli/bin.ts'],
    outfile: 'dist/cli/main.js',
    banner: { js: '#!/usr/bin/env node' },
  }),
]);
const vendor = await bundle({
  ...commonJs,
  entryPoints: listVendorEntryPoints(),
  plugins: [buildVendor],
  mainFields: ['module', 'main'],
  minify: true,
  outdir: 'dist/vendor',
  outExtension: { '.js': '.cjs' },
});
chmodSync('dist/cli/main.js', 0o755);
writeFileSync('dist/cli/package.json', '{ "type": "commonjs" }\n');
const bundled = listBundled([...bundles, vendor]);
writeFileSync('dist/NOTICES.txt', formatNotices(bundled));
writeFileSync('dist/kubecred.cdx.json', formatBillOfMaterials(bundled));
cacheWhole('dist/cli/get-token.cjs');
await cacheCommand('dist/cli/request.cjs', 'request', '/');
await cacheCommand('dist/cli/all.cjs', 'whoami');

execFileSync(process.execPath, ['node_modules/typescript/bin/tsc', '-p', 'tsconfig.build.json'], { stdio: 'inherit' });
copyPublicDeclarations(
  'dist/declarations',
  'dist/types',
  Object.values(LIBRARY).map((file) => `${file}.d.ts`),
);
// TypeScript takes the kind of a module from the nearest package.json.
cpSync('dist/types', 'dist/types-cjs', { recursive: true });
writeFileSync('dist/types-cjs/package.json', '{ "type": "commonjs" }\n');
rmSync('dist/declarations', { recursive: true });
checkDependencies(library);

// Large packages that few commands need. Each is built once, into a file that is loaded on demand.
// @peculiar/x509 does not load without this.
import 'reflect-metadata';
import { isBuiltin } from 'node:module';
import type { Plugin } from 'esbuild';

/**
 * The only packages that the library too loads from here. Installed, they would add 18 MB. And AWS drops a version of
 * Node in a minor release of packages that these depend on, which no range in our package.json can hold back.
 */
export const AWS_SDK = ['@aws-sdk/credential-provider-node', '@smithy/signature-v4'];

export const LARGE_PACKAGES = [
  ...AWS_SDK,
  '@bomb.sh/tab/commander',
  '@peculiar/x509',
  'cross-spawn/lib/util/escape.js',
  'diff',
  'jose',
  'node-forge',
  'oauth4webapi',
  'open',
  'pidtree',
  'prom-client',
  'reflect-metadata',
  'socks',
];

const nameOf = (id: string): string => id.replace(/^@|\.js$/g, '').replace(/\W+/g, '-');
const used = new Set<string>();

/** Those that the builds so far have imported. */
export function listVendorEntryPoints(): { in: string; out: string }[] {
  return Array.from(used, (id) => ({ in: `vendor:${id}`, out: nameOf(id) }));
}

/** Each file exports its package as `api`, since runtimes and bundlers disagree on what `default` of CommonJS is. */
export const buildVendor: Plugin = {
  name: 'build-vendor',
  setup(build) {
    // The extension makes esbuild import CommonJS as Node does.
    build.onResolve({ filter: /^vendor:/ }, ({ path }) => ({ path: `${path.slice(7)}.mjs`, namespace: 'entry' }));
    build.onLoad({ filter: /./, namespace: 'entry' }, ({ path }) => ({
      contents: `export * as api from '${path.slice(0, -4)}';`,
      resolveDir: '.',
    }));
    // With no `require` left, the file also works inside a user's ES module bundle.
    build.onResolve({ filter: /^[\w:/]+$/ }, ({ path }) => (isBuiltin(path) ? { path, namespace: 'builtin' } : null));
    build.onLoad({ filter: /./, namespace: 'builtin' }, ({ path }) => ({
      contents: `module.exports = process.getBuiltinModule('${path}');`,
    }));
  },
};

/** Turns each import of these packages into one of its built file. The importer must be one folder below dist/. */
export function useVendor(ids: readonly string[]): Plugin {
  const filter = new RegExp(`^(?:${ids.map((id) => id.replaceAll('.', '\\.')).join('|')})$`);
  return {
    name: 'use-vendor',
    setup(build) {
      build.onResolve({ filter }, ({ path }) => ({ path, namespace: 'vendor' }));
      build.onResolve({ filter: /./, namespace: 'vendor' }, ({ path }) => ({ path, external: true }));
      build.onLoad({ filter: /./, namespace: 'vendor' }, async ({ path }) => {
        used.add(path);
        const names = Object.keys(await import(path)).filter((name) => /^(?!default$|__esModule$)\w+$/.test(name));
        return {
          contents: [
            `import { api } from '../vendor/${nameOf(path)}.cjs';`,
            'export default api.default;',
            ...names.map(
              (name) => `const _${name} = /* @__PURE__ */ (() => api.${name})(); export { _${name} as ${name} };`,
            ),
          ].join('\n'),
        };
      });
    },
  };
}

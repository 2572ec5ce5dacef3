// Large packages that few commands need. Each is built once, into a file that is loaded on demand.
import type { Plugin } from 'esbuild';

const PACKAGES = [
  '@bomb.sh/tab/commander',
  '@peculiar/x509',
  'cross-spawn/lib/util/escape.js',
  'diff',
  'jose',
  'node-forge',
  'open',
  'pidtree',
  'prom-client',
  'reflect-metadata',
  'socks',
];

const nameOf = (id: string): string => id.replace(/^@|\.js$/g, '').replace(/\W+/g, '-');
const PATTERN = new RegExp(`^(?:${PACKAGES.map((id) => id.replaceAll('.', '\\.')).join('|')})$`);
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
  },
};

/** Turns each import of such a package into one of its built file. The importer must be one folder below dist/. */
export const useVendor: Plugin = {
  name: 'use-vendor',
  setup(build) {
    build.onResolve({ filter: PATTERN }, ({ path }) => ({ path, namespace: 'vendor' }));
    build.onResolve({ filter: /./, namespace: 'vendor' }, ({ path }) => ({ path, external: true }));
    build.onLoad({ filter: /./, namespace: 'vendor' }, async ({ path }) => {
      used.add(path);
      if (path === '@peculiar/x509') await import('reflect-metadata');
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

// Which packages a build has bundled, and which it leaves for npm to install.
import { readFileSync } from 'node:fs';
import { createRequire, isBuiltin } from 'node:module';
import type { Metafile, Plugin } from 'esbuild';

export interface Manifest {
  readonly name: string;
  readonly version: string;
  readonly license: string;
  readonly type?: string;
  readonly dependencies?: Readonly<Record<string, string>>;
  readonly peerDependencies?: Readonly<Record<string, string>>;
  readonly peerDependenciesMeta?: Readonly<Record<string, { readonly optional?: boolean }>>;
}

export function readManifest(folder: string): Manifest {
  return JSON.parse(readFileSync(`${folder}/package.json`, 'utf8'));
}

/** The folder of every package that has gone into one of these bundles. */
export function listBundled(metafiles: readonly Metafile[]): string[] {
  const inputs = metafiles.flatMap(({ outputs }) =>
    Object.values(outputs).flatMap(({ inputs }) => Object.keys(inputs)),
  );
  return [...new Set(inputs.flatMap((file) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(file)?.[0] ?? []))].sort();
}

function packageOf(id: string): string {
  return id.split('/', id.startsWith('@') ? 2 : 1).join('/');
}

/** Throws unless `dependencies` in package.json is exactly what the library's bundle imports. */
export function checkDependencies({ outputs }: Metafile): void {
  const { dependencies = {}, peerDependencies = {} } = readManifest('.');
  const ids = Object.values(outputs).flatMap(({ imports }) => imports.filter(({ external }) => external));
  const loaded = new Set(ids.flatMap(({ path }) => (isBuiltin(path) || path.startsWith('.') ? [] : packageOf(path))));
  // With --legacy-peer-deps, npm installs the peer of a dependency only if it is listed here too.
  for (const name of loaded) {
    if (name in peerDependencies) continue;
    const { peerDependencies: peers = {}, peerDependenciesMeta: meta } = readManifest(`node_modules/${name}`);
    for (const peer of Object.keys(peers)) if (!meta?.[peer]?.optional) loaded.add(peer);
  }
  const missing = [...loaded].filter((name) => !(name in dependencies || name in peerDependencies));
  if (missing.length > 0) throw new Error(`The library loads ${missing.join(', ')}: add that to dependencies`);
  const unused = Object.keys(dependencies).filter((name) => !loaded.has(name));
  if (unused.length > 0)
    throw new Error(`The library does not load ${unused.join(', ')}: take that out of dependencies`);
}

function isCommonJs(id: string): boolean {
  const file = createRequire(import.meta.url).resolve(id);
  const { type } = readManifest(`node_modules/${packageOf(id)}`);
  return file.endsWith('.cjs') || (file.endsWith('.js') && type !== 'module');
}

/** Leaves out each dependency that has a CommonJS form. Jest cannot require the others, so it gets copies of those. */
export const requireCommonJsDependencies: Plugin = {
  name: 'require-commonjs-dependencies',
  setup(build) {
    const { dependencies = {} } = readManifest('.');
    build.onResolve({ filter: /^[^.]/, namespace: 'file' }, ({ path }) =>
      packageOf(path) in dependencies && isCommonJs(path) ? { external: true } : null,
    );
  },
};

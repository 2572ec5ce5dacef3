import { join } from 'node:path';
import { installCondaPackages } from './install.js';

/** Peers that only the slow tests and the benchmarks need, with their conda-forge packages. */
const PACKAGES = {
  actionlint: 'actionlint',
  argocd: 'argocd-cli',
  aws: 'awscli',
  deno: 'deno',
  helm: 'kubernetes-helm',
  'redis-server': 'redis-server',
} as const;

/** The path of a program, which is fetched into the user's cache on first use. One on PATH is never used. */
export async function fetchTool(name: keyof typeof PACKAGES): Promise<string> {
  return join(await installCondaPackages(name, [PACKAGES[name]]), name);
}

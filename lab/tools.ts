import { join } from 'node:path';
import { findProgram } from './find-program.js';
import { installCondaPackages } from './install.js';

/** Peers that only the slow tests and the benchmarks need, with their conda-forge packages. */
const PACKAGES = {
  actionlint: 'actionlint',
  argocd: 'argocd-cli',
  aws: 'awscli',
  deno: 'deno',
  helm: 'kubernetes-helm',
  // Azure's, and not int128's.
  kubelogin: 'kubelogin',
  'redis-server': 'redis-server',
} as const;

/** The path of a program, which is fetched into the user's cache on first use. One on PATH is never used. */
export async function fetchTool(name: keyof typeof PACKAGES): Promise<string> {
  return join(await installCondaPackages(name, [PACKAGES[name]]), name);
}

/**
 * Google's exec plugin, if this machine has it: neither Debian nor conda-forge packages it. Like Azure's kubelogin, it
 * contacts its cloud, so run it only in a network namespace.
 */
export function findGkePlugin(): string | undefined {
  return findProgram('gke-gcloud-auth-plugin');
}

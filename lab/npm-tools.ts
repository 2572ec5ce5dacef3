import { join } from 'node:path';
import { installCondaPackages, installNpmPackages } from './install.js';

/** Peers from npm that only the slow tests need, by the name of their program. Some need a newer Node than kubecred. */
const PACKAGES = {
  srt: '@anthropic-ai/sandbox-runtime@0.0.84',
  'kubernetes-mcp-server': 'kubernetes-mcp-server@0.0.67',
  'mcp-server-kubernetes': 'mcp-server-kubernetes@4.1.7',
} as const;

/** The path of a program, which is installed into the user's cache on first use. */
export async function fetchNpmTool(name: keyof typeof PACKAGES): Promise<string> {
  return join(await installNpmPackages(name, [PACKAGES[name]]), name);
}

/** A Node that all of them run on. */
export async function fetchRecentNode(): Promise<string> {
  if (Number.parseInt(process.versions.node, 10) >= 24) return process.execPath;
  return join(await installCondaPackages('node', ['nodejs=24']), 'node');
}

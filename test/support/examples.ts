import { readFileSync } from 'node:fs';
import { symlink } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { CLI, fetchBinaries, type RunOptions, type Scratch } from '../../lab/index.js';
import { testScratch } from './fixtures.js';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));

/** The fenced blocks of a page in one language, in order: `examples('docs/doctor.md', 'sh')`. */
export function examples(page: string, language: string): string[] {
  const blocks = [...readFileSync(ROOT + page, 'utf8').matchAll(/^```(\w*)\n(.*?)^```$/gms)];
  const found = blocks.filter(([, tag]) => tag === language).map(([, , code]) => code);
  if (found.length === 0) throw new Error(`${page} has no ${language} block`);
  return found;
}

/** A reader's machine: `kubecred` and `kubectl` on PATH, and the package importable by its name. */
export async function readerScratch(): Promise<Scratch> {
  const scratch = await testScratch();
  await scratch.link('kubecred', CLI);
  await scratch.link('kubectl-cred', CLI);
  await scratch.link('kubectl', (await fetchBinaries()).kubectl);
  await scratch.write('node_modules/.keep', '');
  await symlink(ROOT, scratch.path('node_modules/kubecred'));
  await symlink(`${ROOT}node_modules/@kubernetes`, scratch.path('node_modules/@kubernetes'));
  return scratch;
}

/** Runs an `sh` block, which stops at its first failing command. */
export function runShellExample(scratch: Scratch, code: string, options?: RunOptions) {
  return scratch.run('bash', ['-e', '-o', 'pipefail', '-c', code], options);
}

/** Runs a `js` block as a module. */
export async function runModuleExample(scratch: Scratch, code: string, options?: RunOptions) {
  return scratch.run(process.execPath, [await scratch.write('example.mjs', code)], options);
}

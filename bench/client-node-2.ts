import { cp, readFile } from 'node:fs/promises';
import { delimiter, dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { installCondaPackages, run, type Scratch, stdoutOf } from '../lab/index.js';

const ROOT = fileURLToPath(new URL('..', import.meta.url));

/**
 * Installs the built package beside client-node 2 in the scratch folder, as a user would have them. Returns a Node that
 * can run both: this one if it is new enough, or else Node 24 from conda-forge.
 */
export async function installBesideClientNode2(scratch: Scratch): Promise<string> {
  const isNewEnough = Number.parseInt(process.versions.node, 10) >= 24;
  const node = isNewEnough ? process.execPath : join(await installCondaPackages('node', ['nodejs=24']), 'node');
  const own: { dependencies: object } = JSON.parse(await readFile(join(ROOT, 'package.json'), 'utf8'));
  const dependencies = { ...own.dependencies, '@kubernetes/client-node': '2' };
  await scratch.write('package.json', JSON.stringify({ dependencies }));
  const env = { ...process.env, PATH: dirname(node) + delimiter + process.env.PATH };
  await stdoutOf(run('npm', ['install', '--no-audit', '--no-fund', '--prefer-offline'], { cwd: scratch.dir, env }));
  for (const part of ['package.json', 'dist']) {
    await cp(join(ROOT, part), scratch.path('node_modules/kubecred', part), { recursive: true });
  }
  return node;
}

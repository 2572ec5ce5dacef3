// A single executable application: https://nodejs.org/api/single-executable-applications.html
import { execFileSync } from 'node:child_process';
import { copyFileSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, join, resolve } from 'node:path';
import { build } from 'esbuild';
import { inject } from 'postject';
import { VERSION } from '../../src/core/version.js';
import { ignoreNodeOptions } from './node.js';

const SEA_FUSE = 'NODE_SEA_FUSE_fce680ab2cc467b6e072b8b5df1996b2';

/** Every file that the launcher can load, by its path below dist/. */
function listAssets(): Record<string, string> {
  const names = ['cli', 'vendor'].flatMap((folder) => readdirSync(`dist/${folder}`).map((file) => `${folder}/${file}`));
  return Object.fromEntries(names.filter((name) => name.includes('.cjs')).map((name) => [name, resolve('dist', name)]));
}

async function buildBlob(work: string): Promise<Buffer> {
  const config = {
    main: 'kubecred.cjs',
    output: 'kubecred.blob',
    assets: listAssets(),
    disableExperimentalSEAWarning: true,
    execArgvExtension: 'none',
  };
  const outfile = join(work, config.main);
  await build({ entryPoints: ['src/cli/executable.ts'], outfile, bundle: true, platform: 'node', target: 'node20' });
  writeFileSync(join(work, 'sea.json'), JSON.stringify(config));
  execFileSync(process.execPath, ['--experimental-sea-config', 'sea.json'], { cwd: work, stdio: 'pipe' });
  return readFileSync(join(work, config.output));
}

/** Each platform and version of Node is built differently, so every executable is tried before it is kept. */
function verify(file: string): void {
  const env = { ...process.env, NODE_OPTIONS: '--require=./NODE_OPTIONS-must-be-ignored' };
  const printed = execFileSync(file, ['--version'], { env, encoding: 'utf8' }).trim();
  if (printed !== VERSION) throw new Error(`The executable printed ${printed} as its version, not ${VERSION}`);
}

export async function buildExecutable(target: string, work: string): Promise<void> {
  const file = join(work, basename(target));
  const codesign = (...args: string[]): void => {
    if (process.platform === 'darwin') execFileSync('codesign', [...args, file]);
  };
  const binary = readFileSync(process.execPath);
  ignoreNodeOptions(binary);
  writeFileSync(file, binary, { mode: 0o755 });
  codesign('--remove-signature');
  await inject(file, 'NODE_SEA_BLOB', await buildBlob(work), { sentinelFuse: SEA_FUSE, machoSegmentName: 'NODE_SEA' });
  codesign('--sign', '-');
  verify(file);
  copyFileSync(file, target);
}

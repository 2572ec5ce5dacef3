import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, realpath, rm, symlink, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { basename, join } from 'node:path';
import { findProgram } from './find-program.js';
import { type Env, run, stdoutOf } from './run.js';

export interface Archive {
  readonly url: string;
  readonly sha512: string;
}

const INSTALL_TIMEOUT_MS = 20 * 60_000;

/** micromamba, mamba or conda, if one is installed. */
export function findConda(env: Env = process.env): string | undefined {
  return ['micromamba', 'mamba', 'conda'].map((name) => findProgram(name, env.PATH)).find(Boolean);
}

/** Installs conda-forge packages into the user's cache, once. Returns the folder that holds their programs. */
export async function installCondaPackages(
  name: string,
  specs: readonly string[],
  env: Env = process.env,
): Promise<string> {
  const prefix = await installOnce(name, specs.join(' '), env, async (dir) => {
    const conda = findConda(env);
    if (!conda) throw new Error(`Installing ${specs.join(', ')} needs micromamba, mamba or conda on PATH`);
    const args = ['create', '-y', '-q', '-p', join(dir, 'env'), '--override-channels', '-c', 'conda-forge', ...specs];
    await stdoutOf(run(conda, args, { env, timeoutMs: INSTALL_TIMEOUT_MS }));
  });
  return join(prefix, 'env', 'bin');
}

/** Installs npm packages into the user's cache, once, with no install script. Returns the folder of their programs. */
export async function installNpmPackages(
  name: string,
  specs: readonly string[],
  env: Env = process.env,
): Promise<string> {
  const prefix = await installOnce(name, specs.join(' '), env, async (dir) => {
    const args = ['install', '--prefix', dir, '--ignore-scripts', '--no-audit', '--no-fund', ...specs];
    await stdoutOf(run('npm', args, { env, timeoutMs: INSTALL_TIMEOUT_MS }));
  });
  return join(prefix, 'node_modules', '.bin');
}

/** Downloads, checks and unpacks a .tar.gz into the user's cache, once. Returns the folder. */
export function installArchive(name: string, { url, sha512 }: Archive, env: Env = process.env): Promise<string> {
  return installOnce(name, sha512, env, async (dir) => {
    const response = await fetch(url, { signal: AbortSignal.timeout(INSTALL_TIMEOUT_MS) });
    if (!response.ok) throw new Error(`${url} answered ${response.status}`);
    const bytes = Buffer.from(await response.arrayBuffer());
    if (createHash('sha512').update(bytes).digest('hex') !== sha512) throw new Error(`${url} has the wrong checksum`);
    const file = join(dir, 'archive.tar.gz');
    await writeFile(file, bytes);
    await stdoutOf(run('tar', ['-xzf', file, '-C', dir]));
    await rm(file);
  });
}

/**
 * Each installer fills a folder of its own, and a symlink publishes the first to finish. So there is no lock to go
 * stale, a half-made install is never used, and nothing moves (conda writes its prefix into the files).
 */
async function installOnce(
  name: string,
  contents: string,
  env: Env,
  fill: (dir: string) => Promise<void>,
): Promise<string> {
  const cache = join(env.XDG_CACHE_HOME || join(env.HOME ?? homedir(), '.cache'), 'kubecred-lab');
  const link = join(cache, `${name}-${createHash('sha256').update(contents).digest('hex').slice(0, 8)}`);
  if (!existsSync(link)) {
    await mkdir(cache, { recursive: true });
    const dir = await mkdtemp(`${link}.`);
    try {
      await fill(dir);
      await symlink(basename(dir), link);
    } catch (error) {
      await rm(dir, { recursive: true, force: true });
      if (!existsSync(link)) throw error;
    }
  }
  return realpath(link);
}

import { mkdir, mkdtemp, realpath, rm, symlink, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { findProgram } from './find-program.js';
import { type Env, type Running, type RunOptions, type RunResult, run, start } from './run.js';

/** With KUBECRED_BINARY, the tests run that single executable, and no scratch has Node on its PATH. */
const BINARY = process.env.KUBECRED_BINARY && resolve(process.env.KUBECRED_BINARY);

/** The built command line, as an executable file: `npm run build` comes first. */
export const CLI = BINARY || fileURLToPath(new URL('../dist/cli/main.js', import.meta.url));

const TOOLS =
  'sh bash env cat cp mv rm ln ls mkdir chmod touch sleep head tail tr sed grep wc dirname basename date id yes tar ps bwrap';

/** A private folder with its own HOME, and an environment that leads nowhere else. */
export interface Scratch {
  readonly dir: string;
  readonly home: string;
  /** The whole PATH: node and basic shell tools, so no installed cloud CLI or kubectl can run by accident. */
  readonly bin: string;
  readonly env: Readonly<Record<string, string>>;
  path(...parts: string[]): string;
  /** Writes a file (0600 by default) and its folders. Returns the absolute path. */
  write(name: string, content: string | Uint8Array, mode?: number): Promise<string>;
  /** Puts a program on the scratch PATH, in place of any of that name. */
  link(name: string, target: string): Promise<string>;
  /** These four run in `dir`, with `options.env` laid over the scratch environment. */
  run(command: string, args: readonly string[], options?: RunOptions): Promise<RunResult>;
  start(command: string, args: readonly string[], options?: RunOptions): Running;
  cli(args: readonly string[], options?: RunOptions): Promise<RunResult>;
  startCli(args: readonly string[], options?: RunOptions): Running;
  remove(): Promise<void>;
}

function cliCommand(args: readonly string[]): [string, readonly string[]] {
  return BINARY ? [BINARY, args] : [process.execPath, [CLI, ...args]];
}

export async function createScratch(): Promise<Scratch> {
  const dir = await realpath(await mkdtemp(join(tmpdir(), 'kubecred-')));
  const home = join(dir, 'home');
  const bin = join(dir, '.bin');
  const folders = { HOME: home, PATH: bin, TMPDIR: join(dir, '.tmp') };
  // Only these are passed on: a whole run of the tests can keep to HTTP/1.1, and let Go programs collect garbage less often.
  const { DISABLE_HTTP2, GOGC } = process.env;
  // Without these, a login that finds no other credentials would probe the cloud's metadata address.
  const noMetadata = { AWS_EC2_METADATA_DISABLED: 'true', METADATA_SERVER_DETECTION: 'none' };
  const env = { ...folders, ...noMetadata, ...(DISABLE_HTTP2 && { DISABLE_HTTP2 }), ...(GOGC && { GOGC }) };
  const path = (...parts: string[]): string => resolve(dir, ...parts);
  const within = (options?: RunOptions): RunOptions & { env: Env } => ({
    ...options,
    cwd: path(options?.cwd ?? '.'),
    env: { ...env, ...options?.env },
  });
  const link = async (name: string, target: string): Promise<string> => {
    await rm(join(bin, name), { force: true });
    await symlink(target, join(bin, name));
    return join(bin, name);
  };

  await Promise.all(Object.values(folders).map((folder) => mkdir(folder, { mode: 0o700 })));
  if (!BINARY) await link('node', process.execPath);
  for (const name of TOOLS.split(' ')) {
    const target = findProgram(name);
    if (target) await link(name, target);
  }

  return {
    dir,
    home,
    bin,
    env,
    path,
    link,
    async write(name, content, mode = 0o600) {
      await mkdir(dirname(path(name)), { recursive: true });
      await writeFile(path(name), content, { mode });
      return path(name);
    },
    run: (command, args, options) => run(command, args, within(options)),
    start: (command, args, options) => start(command, args, within(options)),
    cli: (args, options) => run(...cliCommand(args), within(options)),
    startCli: (args, options) => start(...cliCommand(args), within(options)),
    remove: () => rm(dir, { recursive: true, force: true, maxRetries: 5 }),
  };
}

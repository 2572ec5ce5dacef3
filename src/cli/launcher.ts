// Starts the command line from its built files, and loads as few of them as the command needs.
import { posix } from 'node:path';
import { Script } from 'node:vm';
import { LISTEN_VARIABLE, listenInside } from '../gateway/sandbox/listen-inside.js';

/** Reads a built file by its path below dist/. */
export interface BuiltFiles {
  read(name: string): Buffer;
  /** The path that stack traces show. */
  locate(name: string): string;
}

/** The same text must be compiled here and for the code cache. */
export function compile(source: Buffer, filename: string, cachedData?: Buffer): Script {
  return new Script(`(function (module, exports, require) {${source.toString()}\n})`, { filename, cachedData });
}

/** These have a V8 code cache from the build. */
const CACHED = ['cli/all.cjs', 'cli/request.cjs', 'cli/get-token.cjs'];

/**
 * A cache file ends with this description of the Node that made it. V8's own check leaves out Node's patches to V8:
 * Node 20.20.1 accepts a cache from 20.20.2, and crashes.
 */
export const CACHE_TRAILER = JSON.stringify([process.platform, process.arch, process.versions]);

function cacheForThisNode(file: Buffer): Buffer | undefined {
  const end = file.length - CACHE_TRAILER.length;
  return file.toString('latin1', end) === CACHE_TRAILER ? file.subarray(0, end) : undefined;
}

export function launch(files: BuiltFiles): void {
  const ports = process.env[LISTEN_VARIABLE];
  if (ports) return listenInside(ports);
  const modules = new Map<string, { exports: unknown }>();
  const load = (name: string): unknown => {
    const known = modules.get(name);
    if (known) return known.exports;
    const module = { exports: {} };
    modules.set(name, module);
    const require = (id: string): unknown => process.getBuiltinModule(id) ?? load(posix.join(name, '..', id));
    const cachedData = CACHED.includes(name) ? cacheForThisNode(files.read(`${name}.cache`)) : undefined;
    compile(files.read(name), files.locate(name), cachedData).runInThisContext()(module, module.exports, require);
    return module.exports;
  };

  const args = process.argv.slice(2);
  // kubectl runs `get-token` before each command, and scripts call `request` in loops.
  if (args[0] === 'get-token' || args[0] === 'oidc-login') {
    const { tryCached } = load('cli/get-token.cjs') as { tryCached: (args: readonly string[]) => boolean };
    if (tryCached(args)) return;
  }
  load(args[0] === 'request' ? 'cli/request.cjs' : 'cli/all.cjs');
}

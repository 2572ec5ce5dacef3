// The Node that runs the build is the one that goes inside the executable, so the build's code caches fit it.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

/** Debian, Homebrew and conda-forge build Node with shared libraries, which another machine would not have. */
export function requireStandaloneNode(): void {
  const isShared = ([name, value]: [string, unknown]): boolean =>
    name.startsWith('node_shared') && String(value) === 'true';
  if (!Object.entries(process.config.variables).some(isShared)) return;
  console.error(`${process.execPath} needs shared libraries of its own, so it cannot become a single file.`);
  console.error("Use one of the Node.js project's builds, as nvm, fnm and actions/setup-node install them.");
  process.exit(1);
}

export function findNodeLicense(): string {
  // An archive for Linux or macOS, one for Windows, a Linux package, and the macOS installer.
  const places = ['../../LICENSE', '../LICENSE', '../../share/doc/nodejs/LICENSE', '../../share/doc/node/LICENSE'];
  const files = places.map((place) => join(process.execPath, place));
  const found = files.find((file) => existsSync(file) && readFileSync(file, 'utf8').startsWith('Node.js is licensed'));
  if (!found) throw new Error(`Node's licence must go with the executable, and it is in none of ${files.join(', ')}`);
  return found;
}

/**
 * Node reads NODE_OPTIONS before any script runs, and before version 24 it may lack `execArgvExtension`. So the
 * name that its C++ looks up is made empty. The variable itself stays set, and child processes inherit it.
 */
export function ignoreNodeOptions(binary: Buffer): void {
  if (Number.parseInt(process.versions.node, 10) >= 24) return;
  const name = 'NODE_OPTIONS\0';
  for (let at = binary.indexOf(name); at >= 0; at = binary.indexOf(name, at + 1)) {
    // A JavaScript string in V8's snapshot follows its length.
    if (binary.readUInt32LE(at - 4) !== name.length - 1) binary[at] = 0;
  }
}

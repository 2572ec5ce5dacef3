import { readdirSync, readFileSync, type Stats, statSync } from 'node:fs';
import { ifPossible, MIB } from '../../core/files.js';

// Looking around for a better explanation must never become a failure itself.

export function statOf(file: string): Stats | undefined {
  return ifPossible(() => statSync(file));
}

export function namesIn(dir: string): string[] {
  return ifPossible(() => readdirSync(dir).sort().slice(0, 500)) ?? [];
}

/** Empty for anything but a readable, ordinary file of up to 1 MiB. */
export function contentOf(file: string): Buffer {
  const stats = statOf(file);
  return (stats?.isFile() && stats.size <= MIB && ifPossible(() => readFileSync(file))) || Buffer.alloc(0);
}

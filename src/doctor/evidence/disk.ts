import { readdirSync, readFileSync, type Stats, statSync } from 'node:fs';
import { MIB } from '../../core/files.js';

// Looking around for a better explanation must never become a failure itself.

export function statOf(file: string): Stats | undefined {
  try {
    return statSync(file);
  } catch {
    return undefined;
  }
}

export function isFile(file: string): boolean {
  return statOf(file)?.isFile() ?? false;
}

export function namesIn(dir: string): string[] {
  try {
    return readdirSync(dir).sort().slice(0, 500);
  } catch {
    return [];
  }
}

/** Empty for anything but a readable, ordinary file of up to 1 MiB. */
export function contentOf(file: string): Buffer {
  const stats = statOf(file);
  try {
    return stats?.isFile() && stats.size <= MIB ? readFileSync(file) : Buffer.alloc(0);
  } catch {
    return Buffer.alloc(0);
  }
}

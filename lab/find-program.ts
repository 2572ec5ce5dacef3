import { existsSync } from 'node:fs';
import { delimiter, isAbsolute, join } from 'node:path';

/** Where a program is installed on this machine. */
export function findProgram(name: string, path = process.env.PATH ?? ''): string | undefined {
  const candidates = path.split(delimiter).map((dir) => join(dir, name));
  return candidates.find((file) => isAbsolute(file) && existsSync(file));
}

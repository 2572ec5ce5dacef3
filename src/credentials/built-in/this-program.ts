import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { isMapping, parseJson } from '../../core/encoding.js';
import { ifPossible, realPath } from '../../core/files.js';
import { VERSION } from '../../core/version.js';

const SCRIPT = join('dist', 'cli', 'main.js');

/**
 * Whether a file is this release of kubecred: the running executable, or the script of a copy of the package. Anything
 * else may do more than kubecred does, whatever its name.
 */
export function isThisProgram(file: string): boolean {
  const real = realPath(file);
  if (!real.endsWith(SCRIPT)) return real === realPath(process.execPath);
  const text = ifPossible(() => readFileSync(join(real, '..', '..', '..', 'package.json'), 'utf8'));
  const manifest = parseJson(text ?? '');
  return isMapping(manifest) && manifest.name === 'kubecred' && manifest.version === VERSION;
}

import { stat } from 'node:fs/promises';
import { MIB, readLimited } from '../../../core/files.js';

/** Reads a file that the user's settings name. A pipe or a device is refused, since reading one may never end. */
export async function readBeside(file: string): Promise<Buffer> {
  if (!(await stat(file)).isFile())
    throw Object.assign(new Error('not a file'), { code: 'it is not an ordinary file' });
  return readLimited(file, MIB);
}

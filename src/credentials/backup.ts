import { basename, join } from 'node:path';
import { ifPossible } from '../core/files.js';
import type { Host } from '../core/host.js';
import { ensurePrivateFolder } from '../core/private-folder.js';
import { writeAtomic } from '../core/write.js';
import { keyOf } from './method.js';
import { pruneBackups } from './prune-backups.js';
import { locateStateFolder } from './state-folder.js';

/**
 * Keeps what a file held before it is changed, and returns where. A copy beside the file would escape that file's line
 * in .gitignore, so it goes into the state folder.
 */
export function keepBackup(file: string, content: string | Buffer, host: Host): string {
  const folder = ensurePrivateFolder(join(ensurePrivateFolder(locateStateFolder(host)), 'backups'));
  const time = new Date(host.clock.now()).toISOString().replace(/[-:.]/g, '');
  // Files of one name, in several folders, can be changed in the same millisecond.
  const backup = join(folder, `${basename(file).slice(0, 40)}.${time}.${keyOf(file).slice(0, 8)}.bak`);
  writeAtomic(backup, content, 0o600);
  ifPossible(() => pruneBackups(folder, host.clock.now()));
  return backup;
}

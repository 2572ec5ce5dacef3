import { readFileSync, statSync } from 'node:fs';
import { ifPossible } from '../../core/files.js';

/**
 * Returns a function that tells whether the file holds another token than it does at this moment, or none any more.
 * Other changes do not count: in an outage, processes would end each other's back-off.
 */
export function followStore(file: string): () => boolean {
  const stamp = (): string | undefined =>
    ifPossible(() => {
      const { ino, mtimeMs } = statSync(file);
      return `${ino} ${mtimeMs}`;
    });
  const tokenId = (): unknown => ifPossible(() => JSON.parse(readFileSync(file, 'utf8')).token.id);
  let seen = stamp();
  const known = tokenId();
  return () => {
    const now = stamp();
    if (now === seen) return false;
    if (tokenId() !== known) return true;
    seen = now;
    return false;
  };
}

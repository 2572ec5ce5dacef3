import { readFileSync, statSync } from 'node:fs';
import { decodeText } from '../../core/encoding.js';
import { ifPossible } from '../../core/files.js';
import type { OidcTokens } from './grant.js';

/** What a kubeconfig held when it was last read or written. */
export interface StoredLogin {
  remember(tokens: OidcTokens): void;
  /** Whether those tokens have left the file. It costs one `stat` while the file is unchanged. */
  isOutdated(): boolean;
}

export function followStoredLogin(file: string): StoredLogin {
  let known: OidcTokens | undefined;
  let checked: string | undefined;
  return {
    remember(tokens) {
      known = tokens;
    },
    isOutdated() {
      const stats = ifPossible(() => statSync(file, { throwIfNoEntry: false }));
      // kubectl empties a file before it writes it.
      if (!known || !stats?.isFile() || stats.size === 0) return false;
      const version = `${stats.ino} ${stats.size} ${stats.ctimeMs}`;
      if (version === checked) return false;
      checked = version;
      const text = ifPossible(() => decodeText(readFileSync(file))) ?? '';
      return !known.idToken || !text.includes(known.idToken) || !text.includes(known.refreshToken ?? '');
    },
  };
}

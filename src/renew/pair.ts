// What changes in a kubeconfig and its files when a user gets another certificate and key.
import { KubecredError } from '../core/error.js';
import { ifPossible } from '../core/files.js';
import type { Host } from '../core/host.js';
import { quote } from '../core/text.js';
import { resolveLinks } from '../core/write.js';
import type { Kubeconfig } from '../kubeconfig/load.js';
import { readNamedFile } from '../kubeconfig/named-files.js';
import type { Entry } from '../kubeconfig/parse.js';
import type { UserFields } from '../kubeconfig/schema.js';
import { overlay } from '../kubeconfig/settings.js';
import { toBase64 } from '../kubeconfig/write.js';
import { interruptedPaths, PAIR_FIELDS, type PairField, type PemPair, type Replacement } from './stored.js';

const BLOCKS: Readonly<Record<PairField, RegExp>> = {
  'client-certificate': /-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----\r?\n?/,
  'client-key': /-----BEGIN ([A-Z ]*PRIVATE KEY)-----[^-]*-----END \1-----\r?\n?/,
};

/** Two paths to one file are equal here. */
export function fileOf(user: Entry<UserFields>, field: PairField | 'tokenFile', host: Host): string | undefined {
  const written = user.fields[field] || (field !== 'tokenFile' && interruptedPaths(user.fields)?.[field]);
  if (!written) return undefined;
  const path = overlay(user, user.fields, {}, host).absolutePath(field, written);
  return ifPossible(() => resolveLinks(path)) ?? path;
}

/** The first block is the one that counts. Whatever else the file holds stays, such as its CA or the key. */
function replaceBlock(text: string, field: PairField, pem: string): string {
  const [first = '', ...intermediates] = pem.split(/(?=-----BEGIN )/);
  const blocks = first + intermediates.filter((block) => !text.includes(block)).join('');
  return BLOCKS[field].test(text) ? text.replace(BLOCKS[field], () => blocks) : text + blocks;
}

/** A user that names both files is renewed with them. One that names only one would be left with half a pair. */
function refuseHalfShared(config: Kubeconfig, user: Entry<UserFields>, host: Host): void {
  const filesOf = (entry: Entry<UserFields>): (string | undefined)[] =>
    PAIR_FIELDS.map((field) => fileOf(entry, field, host));
  const own = filesOf(user);
  for (const other of config.users.values()) {
    const files = other.name === user.name ? [] : filesOf(other);
    const shared = files.find((file) => file && own.includes(file));
    if (!shared || files.every((file, index) => file && file === own[index])) continue;
    throw new KubecredError('renew-unavailable', `the user ${quote(other.name)} needs ${shared} too, as it is`, {
      origin: other.originOf(),
      fix: `Give ${quote(other.name)} a copy of that file, and run this again.`,
    });
  }
}

export async function planPair(
  config: Kubeconfig,
  user: Entry<UserFields>,
  pair: PemPair,
  host: Host,
): Promise<Replacement> {
  refuseHalfShared(config, user, host);
  const fields: Replacement['fields'] = {};
  const files = new Map<string, string>();
  for (const field of PAIR_FIELDS) {
    const file = fileOf(user, field, host);
    if (!file) fields[`${field}-data`] = toBase64(pair[field]);
    else {
      const text = files.get(file) ?? (await readNamedFile(field, file, user.originOf(field)));
      files.set(file, replaceBlock(text, field, pair[field]));
    }
  }
  return { user, fields, files, pair };
}

// Replaces a login where it is kept: in the kubeconfig, or in the files that it names. It works at every moment, also
// for a program that starts in the middle, and after a crash.
import { chmodSync, statSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import * as v from 'valibot';
import { encodeText } from '../core/encoding.js';
import { KubecredError } from '../core/error.js';
import { ifPossible } from '../core/files.js';
import type { Host } from '../core/host.js';
import { withLock } from '../core/lock.js';
import { sleep } from '../core/wait.js';
import { type Reservation, reserveWrite } from '../core/write.js';
import { keepBackup } from '../credentials/backup.js';
import { loadReplaced } from '../issue/private-file.js';
import { type YamlEdit, editYaml, notEditable } from '../kubeconfig/edit.js';
import { decodeKubeconfig, type Entry, type KubeconfigFile, parseKubeconfig } from '../kubeconfig/parse.js';
import type { UserFields } from '../kubeconfig/schema.js';
import { toBase64 } from '../kubeconfig/write.js';

// A certificate and its key in two files cannot be replaced in one step. So the kubeconfig holds the new pair itself
// while they are written, and this extension of the user keeps their paths for a run that follows a crash.
const EXTENSION = 'kubecred/renewing';
const pathSchema = v.optional(v.string());
const markSchema = v.object({ version: v.literal(1), 'client-certificate': pathSchema, 'client-key': pathSchema });
// For a program that has read the kubeconfig to go on to the files that it names.
const READERS_MS = 500;

export const PAIR_FIELDS = ['client-certificate', 'client-key'] as const;
export type PairField = (typeof PAIR_FIELDS)[number];
export type PemPair = Readonly<Record<PairField, string>>;

export interface Replacement {
  readonly user: Entry<UserFields>;
  /** The fields of the user that change. */
  readonly fields: Partial<Record<`${PairField}-data` | 'token', string>>;
  /** The new content of each file that changes, by path. */
  readonly files: ReadonlyMap<string, string>;
  /** The new certificate and key, if that is what is replaced. */
  readonly pair?: PemPair;
}

export interface Replaced {
  readonly files: readonly string[];
  readonly backups: readonly string[];
}

interface Write {
  readonly file: string;
  readonly content: Buffer;
  /** The widest that it may have. */
  readonly mode?: number;
}

/** The paths that an interrupted run took out of the user's entry. */
export function interruptedPaths({ extensions }: UserFields): Partial<PemPair> | undefined {
  const mark = v.safeParse(markSchema, extensions.find((item) => item?.name === EXTENSION)?.extension);
  return mark.success ? mark.output : undefined;
}

function pathIn({ name }: Entry<UserFields>, ...steps: YamlEdit['path']): YamlEdit['path'] {
  return ['users', { name }, 'user', ...steps];
}

/** Removes `from`, and sets `to`. kubectl refuses an entry that has both. */
function swap(user: Entry<UserFields>, from: string, to: string, value: string): YamlEdit[] {
  return [
    { path: pathIn(user, from), remove: true },
    { path: pathIn(user, to), set: value },
  ];
}

function planInterim(user: Entry<UserFields>, pair: PemPair): YamlEdit[] {
  const inFiles = PAIR_FIELDS.filter((field) => user.fields[field]);
  const paths = Object.fromEntries(inFiles.map((field) => [field, user.fields[field]]));
  const item = { name: EXTENSION, extension: { version: 1, ...paths } };
  return [
    ...inFiles.flatMap((field) => swap(user, field, `${field}-data`, toBase64(pair[field]))),
    user.fields.extensions.length > 0
      ? { path: pathIn(user, 'extensions', { name: EXTENSION }), set: item }
      : { path: pathIn(user, 'extensions'), set: [item] },
  ];
}

/** Undoes {@link planInterim}. */
function planRestoration(user: Entry<UserFields>): YamlEdit[] {
  const paths = interruptedPaths(user.fields);
  if (!paths) return [];
  const mark = user.fields.extensions.length > 1 ? [{ name: EXTENSION }] : [];
  return [
    ...PAIR_FIELDS.flatMap((field) => (paths[field] ? swap(user, `${field}-data`, field, paths[field]) : [])),
    { path: pathIn(user, 'extensions', ...mark), remove: true },
  ];
}

interface Text {
  readonly text: string;
  readonly config: KubeconfigFile;
}

/** An anchor can carry a change to other entries, so the result is read back. */
function edit(before: Text, name: string, plan: (user: Entry<UserFields>) => YamlEdit[]): Text {
  const { file, users } = before.config;
  const user = users.get(name);
  const changes = user ? plan(user) : [];
  if (changes.length === 0) return before;
  const text = editYaml(before.text, file, changes);
  const config = parseKubeconfig(text, file);
  const isKept = (other: Entry<UserFields>): boolean =>
    other.name === name ||
    isDeepStrictEqual(config.users.get(other.name)?.fields, other.fields) ||
    // An alias of the whole user is the same login.
    isDeepStrictEqual(other.fields, user?.fields);
  if ([...users.values()].every(isKept)) return { text, config };
  throw notEditable(file, 'the change would alter other users, as through a YAML anchor');
}

/** In order. It fails if the kubeconfig cannot be edited, or no longer has the user as it was read. */
async function planWrites({ user, fields, files, pair }: Replacement): Promise<Write[]> {
  const { file, name } = user;
  const inFiles = [...files].map(([path, content]) => ({ file: path, content: Buffer.from(content) }));
  const changes = Object.entries(fields).map(([field, set]): YamlEdit => ({ path: pathIn(user, field), set }));
  if (changes.length === 0 && files.size === 1 && !interruptedPaths(user.fields)) return inFiles;

  const { text, encoding } = decodeKubeconfig(await loadReplaced(file), file);
  const config = parseKubeconfig(text, file);
  if (!isDeepStrictEqual(config.users.get(name)?.fields, user.fields)) {
    throw new KubecredError('kubeconfig-changed', 'the kubeconfig changed in the meantime, and was left as it is', {
      origin: { file },
      fix: 'Run the same command again.',
    });
  }
  const toWrite = (edited: Text, mode?: number): Write => ({ file, content: encodeText(edited.text, encoding), mode });
  const renewed = edit({ text, config }, name, () => changes);
  if (interruptedPaths(user.fields)) return [...inFiles, toWrite(edit(renewed, name, planRestoration))];
  if (!pair || files.size === 0) return [toWrite(renewed)];
  const interim = edit(renewed, name, (entry) => planInterim(entry, pair));
  return [toWrite(interim, 0o600), ...inFiles, toWrite(renewed)];
}

/** Sets aside the space for every write before `work` makes the first, so that a full disk stops none half way. */
async function withSpace(writes: readonly Write[], work: (reserved: Reservation[]) => unknown): Promise<void> {
  const reserved: Reservation[] = [];
  try {
    for (const { file, content, mode } of writes) reserved.push(reserveWrite(file, content.length, mode));
    await work(reserved);
  } finally {
    for (const reservation of reserved.toReversed()) reservation.release();
  }
}

/** Fails as {@link replaceStored} would, so that nothing is issued that could not be saved. */
export function checkReplacement(replacement: Replacement, signal?: AbortSignal): Promise<void> {
  return withLock(replacement.user.file, async () => withSpace(await planWrites(replacement), () => {}), signal);
}

async function replace(replacement: Replacement, host: Host): Promise<Replaced> {
  const writes = await planWrites(replacement);
  const { user, fields } = replacement;
  const files = [...(Object.keys(fields).length > 0 ? [user.file] : []), ...replacement.files.keys()];
  const backups: string[] = [];
  for (const file of files) backups.push(keepBackup(file, await loadReplaced(file), host));
  const { mode } = statSync(user.file);
  await withSpace(writes, async (reserved) => {
    for (const [index, write] of writes.entries()) {
      reserved[index]?.commit(write.content);
      if (write.mode !== undefined) await sleep(READERS_MS);
    }
  });
  // A kubeconfig that is written in place has kept the narrow mode that it had while it held the key.
  if (statSync(user.file).mode !== mode) ifPossible(() => chmodSync(user.file, mode));
  return { files, backups };
}

/** Keeps a backup of each file first. Once the lock is held, the signal no longer interrupts it. */
export function replaceStored(replacement: Replacement, host: Host, signal?: AbortSignal): Promise<Replaced> {
  return withLock(replacement.user.file, () => replace(replacement, host), signal);
}

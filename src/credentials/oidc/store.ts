import { rmSync } from 'node:fs';
import { dirname } from 'node:path';
import * as v from 'valibot';
import { decodeText, parseJson } from '../../core/encoding.js';
import { KubecredError } from '../../core/error.js';
import { writing } from '../../core/files.js';
import type { Host } from '../../core/host.js';
import { withLock } from '../../core/lock.js';
import { ensureParent, ensurePrivateFolder, readPrivate } from '../../core/private-folder.js';
import { reserveWrite, writeAtomic } from '../../core/write.js';
import type { OidcSettings } from './settings.js';
import { locateLogin, STORE_VERSION, TOKEN_SHAPE } from './store-path.js';

const recordSchema = v.object({
  token: v.optional(
    v.object({
      id: v.string(),
      value: v.pipe(v.string(), v.regex(TOKEN_SHAPE)),
      receivedAt: v.number(),
      expiresAt: v.number(),
    }),
  ),
  refreshToken: v.optional(v.string()),
  /** The refresh token has been sent, and no answer is saved. Only a crash leaves `sent` behind. */
  refresh: v.optional(v.picklist(['sent', 'unanswered'])),
  /** The issuer was down at the last refresh. Callers that were waiting for the lock at that time do not try again. */
  outage: v.optional(v.object({ id: v.string(), evidence: v.string() })),
  /** Why there is no refresh token any more. */
  ended: v.optional(v.string()),
  /** A login that was started and has not succeeded. */
  attempt: v.optional(
    v.object({
      id: v.string(),
      pid: v.pipe(v.number(), v.integer(), v.minValue(1)),
      /** Where `pid` is valid. */
      space: v.string(),
      /** When its process stops waiting. 0 once it has. */
      until: v.number(),
      prompt: v.optional(v.object({ url: v.string(), code: v.optional(v.string()) })),
    }),
  ),
});

export type LoginRecord = v.InferOutput<typeof recordSchema>;

/** One login, shared by all processes. Anyone can read at any time. Every change is made inside `locked`. */
export interface LoginStore {
  read(): LoginRecord;
  write(record: LoginRecord): void;
  /** Runs `work` with disk space set aside for its one call of `save`. */
  reserving<T>(work: (save: (record: LoginRecord) => void) => Promise<T>): Promise<T>;
  remove(): void;
  locked<T>(work: () => T | Promise<T>, signal?: AbortSignal): Promise<T>;
}

// Room for a token with thousands of groups, and its refresh token.
const RESERVED_BYTES = 256 * 1024;

function parseRecord(bytes: Buffer, file: string): LoginRecord {
  const value = parseJson(decodeText(bytes));
  const version = v.is(v.object({ version: v.number() }), value) ? value.version : 0;
  if (version > STORE_VERSION) {
    throw new KubecredError('token-store-version', `the stored login is in format ${version}, which is too new`, {
      origin: { file },
      details: { file },
      fix: 'A newer kubecred wrote it. Upgrade this one, or remove the file and log in again.',
    });
  }
  const parsed = v.safeParse(recordSchema, value);
  return version === STORE_VERSION && parsed.success ? parsed.output : { ended: `Its file ${file} is damaged` };
}

function createFileStore(file: string, { issuer, clientId, flags }: OidcSettings): LoginStore {
  // The issuer and the client are there for whoever looks into the folder.
  const format = (record: LoginRecord): string =>
    `${JSON.stringify({ version: STORE_VERSION, issuer, clientId, ...record }, null, 2)}\n`;
  return {
    read() {
      const bytes = readPrivate(file);
      return bytes ? parseRecord(bytes, file) : {};
    },
    write: (record) => writeAtomic(file, format(record), 0o600),
    async reserving(work) {
      const space = reserveWrite(file, RESERVED_BYTES, 0o600);
      return work((record) => space.commit(format(record))).finally(() => space.release());
    },
    remove: () => writing(file, () => rmSync(file, { force: true })),
    async locked(work, signal) {
      // A folder that the user has named can hold other things, so its mode is left alone.
      if (flags.text('token-cache-dir')) ensureParent(dirname(file));
      else ensurePrivateFolder(dirname(file));
      return withLock(file, work, signal);
    },
  };
}

/** For one source, which is never called twice at once. */
function createMemoryStore(): LoginStore {
  let held: LoginRecord = {};
  const write = (record: LoginRecord): void => void (held = record);
  return {
    read: () => held,
    write,
    reserving: (work) => work(write),
    remove: () => write({}),
    locked: async (work) => work(),
  };
}

export function openStore(settings: OidcSettings, host: Host): LoginStore {
  const file = locateLogin(settings, host);
  return file ? createFileStore(file, settings) : createMemoryStore();
}

import { readdirSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import * as v from 'valibot';
import { decodeText, parseJson } from '../../core/encoding.js';
import { KubecredError } from '../../core/error.js';
import { ifPossible, writing } from '../../core/files.js';
import type { Host } from '../../core/host.js';
import { withLock } from '../../core/lock.js';
import { ensureParent, ensurePrivateFolder, readPrivate } from '../../core/private-folder.js';
import { Secret } from '../../core/secret.js';
import { reserveWrite, writeAtomic } from '../../core/write.js';
import { expandPath } from '../plugin-flags.js';
import type { ClientSettings, OidcSettings } from './settings.js';
import { locateLogin, locateLogins, STORE_VERSION, TOKEN_SHAPE } from './store-path.js';

const recordSchema = v.object({
  token: v.optional(
    v.object({
      id: v.string(),
      value: v.pipe(v.string(), v.regex(TOKEN_SHAPE)),
      receivedAt: v.number(),
      expiresAt: v.number(),
      uptime: v.optional(v.object({ machine: v.string(), ms: v.number() })),
    }),
  ),
  refreshToken: v.optional(v.string()),
  /** Whose login this is. It stays after a logout, so that the browser's session cannot replace it unnoticed. */
  account: v.optional(v.object({ subject: v.string(), name: v.optional(v.string()) })),
  /** The files for which a person has asked for this login. Their contexts have it, whatever KUBECONFIG is now. */
  kubeconfigs: v.optional(v.array(v.string())),
  /** Refresh tokens that are no longer used, and that `logout` revokes. */
  retired: v.optional(v.array(v.string())),
  /** The refresh token has been sent, and no answer is saved. Only a crash leaves `sent` behind. */
  refresh: v.optional(v.picklist(['sent', 'unanswered'])),
  /** The issuer was down at the last refresh. Callers that were waiting for the lock at that time do not try again. */
  outage: v.optional(v.object({ id: v.string(), evidence: v.string() })),
  /** Why the login cannot be refreshed. */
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
      /** The issuer logged in another account than this login's. */
      wasOtherAccount: v.optional(v.boolean()),
    }),
  ),
});

/** How to reach the issuer, so that a login can be revoked after its context is gone. It holds no secret. */
const clientSchema = v.object({
  issuer: v.string(),
  clientId: v.string(),
  clientSecretFile: v.optional(v.string()),
  certificateAuthorities: v.optional(
    v.array(v.union([v.object({ file: v.string() }), v.object({ data: v.string() })])),
    [],
  ),
  insecure: v.optional(v.boolean(), false),
});
type StoredClient = v.InferOutput<typeof clientSchema>;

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

function createFileStore(file: string, client: StoredClient, isOwnFolder: boolean): LoginStore {
  const format = (record: LoginRecord): string =>
    `${JSON.stringify({ version: STORE_VERSION, ...client, ...record }, null, 2)}\n`;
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
      if (isOwnFolder) ensurePrivateFolder(dirname(file));
      else ensureParent(dirname(file));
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

function toStoredClient(settings: ClientSettings, host: Host): StoredClient {
  const { issuer, clientId, clientSecretFile, insecure } = settings;
  const certificateAuthorities = settings.certificateAuthorities.map((source) =>
    'file' in source ? { file: expandPath(source.file, host) } : { data: source.data.reveal() },
  );
  const secretFile = clientSecretFile && expandPath(clientSecretFile, host);
  return { issuer, clientId, clientSecretFile: secretFile, certificateAuthorities, insecure };
}

export function openStore(settings: OidcSettings, host: Host): LoginStore {
  const file = locateLogin(settings, host);
  return file ? createFileStore(file, toStoredClient(settings, host), !settings.storeFolder) : createMemoryStore();
}

export interface ListedLogin {
  readonly file: string;
  readonly client: ClientSettings;
  readonly store: LoginStore;
}

/** The logins of kubecred's own folder that are in this format, whether or not a context has them. */
export function listStoredLogins(host: Host): ListedLogin[] {
  const folder = locateLogins(host);
  const names = (ifPossible(() => readdirSync(folder)) ?? []).filter((name) => name.endsWith('.json'));
  return names.flatMap((name) => {
    const file = join(folder, name);
    const value = parseJson(decodeText(ifPossible(() => readPrivate(file)) ?? Buffer.alloc(0)));
    const parsed = v.safeParse(clientSchema, value);
    if (!parsed.success || !v.is(v.object({ version: v.literal(STORE_VERSION) }), value)) return [];
    const certificateAuthorities = parsed.output.certificateAuthorities.map((source) =>
      'file' in source ? source : { data: new Secret(source.data) },
    );
    const client = { ...parsed.output, certificateAuthorities, headers: {} };
    return { file, client, store: createFileStore(file, parsed.output, true) };
  });
}

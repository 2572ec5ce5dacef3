// All of the agent's kubeconfigs: which exist, who holds each, and what a secret proves.
import { randomBytes } from 'node:crypto';
import { basename, dirname, join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { openPrivateFolder, removeTree } from '../../core/private-folder.js';
import { amend, type KubecredError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { type Variables, variablesOf } from '../environment.js';
import { createSeed, grantSecret, type GrantHolder, isSameSecret } from '../grants.js';
import { createJournal } from '../policy/journal.js';
import { type AppIdentity, restoreIdentity, storeIdentity } from './app-identity.js';
import { digestOf } from './baselines.js';
import { parseCallerToken } from './caller.js';
import type { Position } from './choices.js';
import {
  type Catalog,
  callerSecret,
  createExport,
  type Export,
  type ExportOptions,
  servedFor,
  sourcePosition,
} from './export.js';
import { splitEdition } from './editions.js';
import { describeLimits, isLimited, keepLimits, type Limits, limitsOf } from './limits.js';
import type { Input, Output } from './protocol.js';
import type { AgentState, StoredExport } from './state.js';

/** What a secret proves. */
export interface CheckedSecret {
  readonly holder: GrantHolder;
  readonly file: Export;
  /** That of a context's address. */
  readonly id: string;
  readonly edition: number;
  /** Those of a shell, or else the identity of an app. */
  readonly variables?: Variables;
  readonly identity?: AppIdentity;
}

export interface Exports {
  stored(): Pick<AgentState, 'exports' | 'revoked'>;
  problems(): KubecredError[];
  /** The kubeconfig for plain shells. */
  readonly main: Export;
  /** Returns nothing for a wrong secret. */
  check(token: string): CheckedSecret | undefined;
  /** Brings every file up to date, and revokes those that were deleted. With `now`, a user waits for it. */
  sync(now: boolean): Promise<void>;
  /** Writes a kubeconfig, and keeps it up to date for as long as it exists. */
  add(request: Input<'grant'>): Promise<Output<'grant'>>;
  /** Resolves once every request has its line in the audit file. */
  close(): Promise<void>;
}

interface Entry {
  readonly file: Export;
  readonly holder: GrantHolder;
  readonly identity?: AppIdentity;
  readonly revoked: AbortController;
  /** The id of each context by the digest of its secret. */
  secrets?: { readonly catalog: Catalog; readonly ids: ReadonlyMap<string, string> };
  usedAt: number;
}

const MAX_LIMITED_SHELLS = 64;

export function createExports(state: AgentState, options: ExportOptions, host: Host): Exports {
  const { paths } = options;
  const revokedApps = new Map(state.revoked.map(({ file, ...limits }) => [file, limits]));

  const open = (stored: StoredExport, variables?: Variables, revoked = new AbortController()): Entry => {
    const { kind, file, policy, identity, seed } = stored;
    const description =
      kind === 'app' ? `the app of ${file}` : `a ${isLimited(stored) ? 'limited ' : ''}shell of the agent`;
    const journal = policy?.audit === undefined ? undefined : createJournal(policy.audit);
    return {
      file: createExport(stored, options),
      holder: { kind, description, policy, journal, revoked: revoked.signal },
      identity: variables ? { variables, missing: [] } : identity && restoreIdentity(identity, seed, variablesOf(host)),
      revoked,
      usedAt: Date.now(),
    };
  };
  const revoke = async ({ holder, revoked }: Entry): Promise<void> => {
    revoked.abort();
    await holder.journal?.close();
  };
  const fresh: StoredExport = { file: paths.kubeconfig, seed: createSeed(), kind: 'shell' };
  const main = open(state.exports.find(({ file }) => file === fresh.file) ?? fresh);
  const others = state.exports.filter(({ file }) => file !== fresh.file);
  const all = new Map([[fresh.file, main], ...others.map((stored): [string, Entry] => [stored.file, open(stored)])]);

  const idOf = (entry: Entry, digest: string): string | undefined => {
    const [catalog, stored] = [options.catalog(), entry.file.stored()];
    if (entry.secrets?.catalog !== catalog) {
      const secrets = servedFor(stored, catalog).map(({ offer, server, id }): [string, string] => [
        digestOf(grantSecret(stored.seed, offer.name, server), 64),
        id,
      ]);
      entry.secrets = { catalog, ids: new Map(secrets) };
    }
    return entry.secrets.ids.get(digest);
  };

  const write = async (stored: StoredExport, variables?: Variables, position?: Position): Promise<void> => {
    const before = all.get(stored.file);
    const folder = openPrivateFolder(dirname(stored.file));
    try {
      const old = folder.has(basename(stored.file)) ? before?.file.stored() : undefined;
      const seed = old?.seed ?? stored.seed;
      const identity = variables && storeIdentity(variables, seed);
      // Streams that were opened under other limits, or as someone else, are cut.
      const keeps =
        old && isDeepStrictEqual([limitsOf(old), old.identity?.digest], [limitsOf(stored), identity?.digest]);
      const entry = open({ ...stored, seed, identity }, variables, keeps ? before?.revoked : undefined);
      await entry.file.create(folder, position);
      all.set(stored.file, entry);
      revokedApps.delete(stored.file);
      void (keeps ? before?.holder.journal?.close() : before && revoke(before));
    } finally {
      folder.close();
    }
  };

  /** Shells share a kubeconfig only if that leaves each of them where it is. */
  const shellFor = async (limits: Limits, from: Position | undefined): Promise<string> => {
    const source = sourcePosition(limits, options.catalog());
    const position = {
      current: from && (!limits.contexts || limits.contexts.includes(from.current)) ? from.current : source.current,
      namespaces: new Map(
        [...source.namespaces].map(([name, namespace]) => [name, from?.namespaces.get(name) ?? namespace]),
      ),
    };
    const shells = [...all.values()].filter((entry) => entry !== main && entry.holder.kind === 'shell');
    const same = shells.find(({ file }) =>
      isDeepStrictEqual([limitsOf(file.stored()), file.position()], [limits, position]),
    );
    if (same?.file.discarded()) await write(same.file.stored(), undefined, position);
    if (same) return same.file.stored().file;
    const [idlest] = shells.length >= MAX_LIMITED_SHELLS ? shells.sort((a, b) => a.usedAt - b.usedAt) : [];
    if (idlest) removeTree(dirname(idlest.file.stored().file));
    const file = join(paths.folder, `limited-${randomBytes(8).toString('hex')}`, 'config');
    await write({ file, seed: createSeed(), kind: 'shell', ...limits }, undefined, position);
    return file;
  };

  return {
    main: main.file,
    stored: () => ({
      exports: [...all.values()].map(({ file }) => file.stored()),
      revoked: [...revokedApps].map(([file, limits]) => ({ file, ...limits })),
    }),
    problems: () =>
      [...all.values()].flatMap(({ file, identity }) => [
        ...file.problems(),
        ...(identity?.refused ? [amend(identity.refused, { origin: { file: file.stored().file } })] : []),
      ]),
    check(token) {
      const caller = parseCallerToken(token);
      const [name, edition] = splitEdition(caller?.id ?? token);
      const digest = caller ? '' : digestOf(name, 64);
      for (const entry of all.values()) {
        const { holder, file, identity } = entry;
        const isCaller = caller && holder.kind === 'shell' && isSameSecret(caller.secret, callerSecret(file.stored()));
        const id = caller ? isCaller && name : idOf(entry, digest);
        if (!id) continue;
        entry.usedAt = Date.now();
        return { holder, file, id, edition, identity, variables: caller?.variables() };
      }
      return undefined;
    },
    async sync(now) {
      for (const [name, entry] of all) {
        if (await entry.file.sync(now)) continue;
        all.delete(name);
        // An app can delete its own file, and must not get one without limits in its place, or pass one off as the user's.
        const stored = entry.file.stored();
        if (stored.kind === 'app') revokedApps.set(name, limitsOf(stored));
        void revoke(entry);
      }
    },
    async add({ app, shell, limits: given, dropsLimits }) {
      const earlier = app
        ? (all.get(app.file)?.file.stored() ?? revokedApps.get(app.file))
        : all.get(shell ?? '')?.file.stored();
      const limits = limitsOf(dropsLimits || !earlier ? given : keepLimits(earlier, given));
      if (app) await write({ file: app.file, seed: createSeed(), kind: 'app', ...limits }, app.variables);
      const file = app?.file ?? (await shellFor(limits, (all.get(shell ?? '') ?? main).file.position()));
      return { file, flags: describeLimits(limits), hadFlags: earlier ? describeLimits(earlier) : '' };
    },
    async close() {
      await Promise.all([...all.values()].map(revoke));
    },
  };
}

// An export is one kubeconfig that leads to the agent, for shells or for an app. Its secrets, its policy and an app's
// identity are kept in the agent's own folder, so nothing that is written to the kubeconfig can change them.
import { lstatSync, realpathSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { amend, hasCode, KubecredError, toKubecredError } from '../../core/error.js';
import { ifPossible } from '../../core/files.js';
import { openPrivateFolder, type PrivateFolder, reopenPrivateFolder } from '../../core/private-folder.js';
import type { Kubeconfig } from '../../kubeconfig/load.js';
import { markCluster } from '../../kubeconfig/marker.js';
import type { ContextSpec } from '../../kubeconfig/write.js';
import { gatewayContext, targetOf } from '../contexts.js';
import { identityVariables, type Variables } from '../identity.js';
import { createGuard, type Guard } from '../policy/guard.js';
import { LOOPBACK } from '../ports.js';
import { createSeed, grantSecret, isSameSecret } from '../secrets.js';
import type { Admission } from '../server.js';
import { readsEnvironment } from '../upstreams.js';
import type { Served } from './addresses.js';
import { restoreIdentity, storeIdentity } from './app-identity.js';
import { chooseCallerScript, parseCallerToken } from './caller.js';
import { digestOf, type Updated, updateExport } from './export-file.js';
import type { Input } from './protocol.js';
import type { ServiceOptions } from './service.js';
import type { StoredExport } from './state.js';

/** What the agent serves at present. */
export interface Catalog {
  readonly source: Kubeconfig;
  readonly served: ReadonlyMap<string, Served>;
}

/** What a secret proves. `id` is that of a context's address. */
export interface Grant extends Pick<Admission, 'guard' | 'revoked'> {
  readonly id: string;
  readonly variables?: Variables | KubecredError;
}

export interface Exports {
  stored(): StoredExport[];
  problems(): KubecredError[];
  /** Returns nothing for a wrong secret. */
  findGrant(token: string): Grant | undefined;
  /** Brings every file up to date, and revokes those that were deleted. `now` does not wait for a writer to finish. */
  sync(now: boolean): Promise<void>;
  /** Writes a kubeconfig, and keeps it up to date for as long as it exists. */
  add(request: Input<'export'>): Promise<void>;
  /** Resolves once every request has its line in the audit file. */
  close(): Promise<void>;
}

interface Export {
  stored: StoredExport;
  readonly guard?: Guard;
  readonly variables?: Grant['variables'];
  readonly revoked: AbortController;
  /** The id of each context by the digest of its secret. */
  secrets?: { readonly catalog: Catalog; readonly ids: ReadonlyMap<string, string> };
  /** What the file was last brought up to date with, and its signature just before. */
  updated?: { readonly catalog: Catalog; readonly signature?: string; readonly result: Updated };
  /** Its signature at the last look. */
  seen?: string;
  missingSince?: number;
  warnings: readonly KubecredError[];
  failure?: KubecredError;
}

// Some editors move a file away before they write the new one.
const GONE_AFTER_MS = 1000;

/** It only tells when to look at the file again, so it may go by the path. Nothing if the file is absent. */
function signatureOf(file: string): string | undefined {
  const [folder, own] = [dirname(file), file].map((path) => ifPossible(() => lstatSync(path, { bigint: true })));
  return own && `${folder?.ino} ${folder?.ctimeNs} ${own.ino} ${own.size} ${own.ctimeNs}`;
}

/** No context has an empty name. */
function callerSecret({ seed }: StoredExport): string {
  return grantSecret(seed, '', 'caller');
}

/** Format 1 did not record an app's real folder. The links above the app's own are followed once, as they were then. */
function reopenFolder({ file, folder }: StoredExport): PrivateFolder | undefined {
  if (folder) return reopenPrivateFolder(folder);
  const parent = ifPossible(() => realpathSync.native(dirname(dirname(file))));
  return parent === undefined ? undefined : reopenPrivateFolder(join(parent, basename(dirname(file))));
}

export function createExports(options: ServiceOptions, getCatalog: () => Catalog): Exports {
  const { host, paths, sources, certificate, onProblem } = options;
  const script = chooseCallerScript(host);

  const create = (stored: StoredExport, given?: Variables): Export => ({
    stored,
    guard: stored.policy && createGuard(stored.policy, { onProblem }),
    variables: given ?? (stored.identity && restoreIdentity(stored.identity, stored.seed, identityVariables(host))),
    revoked: new AbortController(),
    warnings: [],
  });
  const revoke = ({ guard, revoked }: Export): void => {
    revoked.abort();
    guard?.close();
  };
  const main: StoredExport = { file: paths.kubeconfig, seed: createSeed(), kind: 'shell' };
  const all = new Map([main, ...options.state.exports].map((stored) => [stored.file, create(stored)]));

  const contextFor = ({ file, seed, kind, policy }: StoredExport, served: Served): ContextSpec => {
    const { offer, server, id, listener, path = '' } = served;
    const target = targetOf(offer);
    const marker = { by: 'agent', sources, overridden: policy !== undefined, cluster: target?.cluster } as const;
    const spec = gatewayContext(offer, {
      url: `https://${LOOPBACK}:${listener.port}${path}`,
      ca: certificate.ca,
      secret: grantSecret(seed, offer.name, server),
      extensions: markCluster(target?.endpoint, marker),
    });
    const needsCaller = kind === 'shell' && target && readsEnvironment(target);
    return needsCaller ? { ...spec, user: script.user(dirname(file), id) } : spec;
  };

  const update = async (entry: Export, folder: PrivateFolder): Promise<void> => {
    const catalog = getCatalog();
    const { stored } = entry;
    const text = stored.kind === 'shell' && script.text(callerSecret(stored));
    if (text && folder.read(script.name)?.toString() !== text) folder.write(script.name, text);
    const isTrusted = stored.kind === 'shell' && !stored.policy;
    const signature = signatureOf(stored.file);
    const result = await updateExport(folder, {
      file: stored.file,
      source: catalog.source,
      contexts: [...catalog.served.values()].map((served) => contextFor(stored, served)),
      current: catalog.source.currentContext,
      isTrusted,
      last: entry.updated?.catalog === catalog ? entry.updated.result : undefined,
    });
    const { warnings } = result;
    // What was discarded is no longer in the file, so that warning stays until the next `agent env` for it.
    if (!isTrusted && entry.warnings.length === 0) warnings.forEach(onProblem);
    if (isTrusted || warnings.length > 0) entry.warnings = warnings;
    if (stored.folder !== folder.realPath) entry.stored = { ...stored, folder: folder.realPath };
    entry.updated = { catalog, signature, result };
  };

  // Deleting a kubeconfig is how its secrets are revoked. The one for plain shells is written again.
  const syncOne = async (entry: Export, now: boolean): Promise<void> => {
    const { file } = entry.stored;
    const [previous, signature] = [entry.seen, (entry.seen = signatureOf(file))];
    const isEdited = entry.updated !== undefined && signature !== entry.updated.signature;
    if (signature) entry.missingSince = undefined;
    if (signature && !isEdited && entry.updated?.catalog === getCatalog()) return;
    // Cloud CLIs take no lock, and empty the file before they fill it.
    if (signature && isEdited && signature !== previous && !now) return;
    const folder = file === paths.kubeconfig ? openPrivateFolder(paths.folder) : reopenFolder(entry.stored);
    try {
      if (folder && (file === paths.kubeconfig || folder.has(basename(file)))) return await update(entry, folder);
    } finally {
      folder?.close();
    }
    if (performance.now() - (entry.missingSince ??= performance.now()) < GONE_AFTER_MS) return;
    all.delete(file);
    revoke(entry);
  };

  const idOf = (entry: Export, digest: string): string | undefined => {
    const catalog = getCatalog();
    if (entry.secrets?.catalog !== catalog) {
      const toPair = ({ offer, server, id }: Served): [string, string] => [
        digestOf(grantSecret(entry.stored.seed, offer.name, server)),
        id,
      ];
      entry.secrets = { catalog, ids: new Map([...catalog.served.values()].map(toPair)) };
    }
    return entry.secrets.ids.get(digest);
  };

  return {
    stored: () => [...all.values()].map(({ stored }) => stored),
    problems: () =>
      [...all.values()].flatMap(({ stored: { file }, failure, warnings, variables }) => [
        ...(failure ? [failure] : []),
        ...warnings,
        ...(variables instanceof KubecredError ? [amend(variables, { origin: { file } })] : []),
      ]),
    findGrant(token) {
      const caller = parseCallerToken(token);
      const digest = caller ? '' : digestOf(token);
      for (const entry of all.values()) {
        const { stored, guard, revoked } = entry;
        const id = caller
          ? stored.kind === 'shell' && isSameSecret(caller.secret, callerSecret(stored)) && caller.id
          : idOf(entry, digest);
        if (id) return { id, guard, revoked: revoked.signal, variables: caller?.variables() ?? entry.variables };
      }
      return undefined;
    },
    async sync(now) {
      for (const entry of all.values()) {
        entry.failure = await syncOne(entry, now).then(
          () => undefined,
          (error: unknown) => (hasCode(error, 'kubeconfig-changed') ? undefined : toKubecredError(error)),
        );
      }
    },
    async add({ file, variables, policy }) {
      const folder = openPrivateFolder(dirname(file));
      try {
        const before = all.get(file);
        const seed = (folder.has(basename(file)) && before?.stored.seed) || createSeed();
        const identity = variables && storeIdentity(variables, seed);
        const stored: StoredExport = { file, seed, kind: variables ? 'app' : 'shell', policy, identity };
        const isSame = (key: 'seed' | 'policy' | 'identity'): boolean =>
          isDeepStrictEqual(before?.stored[key], stored[key]);
        const fresh = create(stored, variables);
        // Streams that were opened under other limits, or as someone else, are cut.
        const keeps = before && isSame('seed') && isSame('policy') && isSame('identity');
        const entry = keeps ? { ...fresh, revoked: before.revoked } : fresh;
        await update(entry, folder).catch((error: unknown) => {
          fresh.guard?.close();
          throw error;
        });
        all.set(file, entry);
        if (keeps) before.guard?.close();
        else if (before) revoke(before);
      } finally {
        folder.close();
      }
    },
    async close() {
      all.forEach(revoke);
      await Promise.all([...all.values()].flatMap(({ guard }) => guard?.idle() ?? []));
    },
  };
}

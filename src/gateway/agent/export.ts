// An export is one kubeconfig that leads to the agent, for shells or for an app. Its secrets, its limits and an app's
// identity are kept in the agent's own folder, so nothing that is written to the kubeconfig can change them.
import { existsSync, realpathSync, statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { hasCode, KubecredError, toKubecredError } from '../../core/error.js';
import { ifPossible } from '../../core/files.js';
import { openPrivateFolder, type PrivateFolder, reopenPrivateFolder } from '../../core/private-folder.js';
import { quote } from '../../core/text.js';
import type { Kubeconfig } from '../../kubeconfig/load.js';
import { markCluster, PLACEHOLDER } from '../../kubeconfig/marker.js';
import type { KubeconfigFile } from '../../kubeconfig/parse.js';
import type { ContextSpec } from '../../kubeconfig/write.js';
import { targetOf } from '../contexts.js';
import { grantEntries, grantSecret } from '../grants.js';
import { LOOPBACK } from '../ports.js';
import { readsEnvironment } from '../upstreams.js';
import type { Served } from './addresses.js';
import { addBaseline, digestOf } from './baselines.js';
import type { CallerScript } from './caller.js';
import { keepChoices, movedContexts, parseRecord, type Position, positionOf, RECORD_EXTENSION } from './choices.js';
import * as files from './export-file.js';
import { listMirrored, mirrorOf } from './mirror.js';
import type { AgentPaths, StoredExport } from './state.js';
import { type WriteThrough, writeThrough } from './write-through.js';

/** What the agent serves at present. */
export interface Catalog {
  readonly source: Kubeconfig;
  readonly served: ReadonlyMap<string, Served>;
}

export interface ExportOptions {
  readonly paths: AgentPaths;
  readonly sources: readonly string[];
  readonly ca: string;
  readonly script: CallerScript;
  readonly catalog: () => Catalog;
  /** Reads the sources again, if they have changed. */
  readonly refresh: () => Promise<void>;
  readonly onProblem: (error: KubecredError) => void;
}

export interface Export {
  stored(): StoredExport;
  position(): Position | undefined;
  problems(): KubecredError[];
  /** Whether the file or the sources have changed since the last look. */
  isStale(): boolean;
  /** Brings the file up to date. Resolves to false once it has been deleted. With `now`, a user waits for it. */
  sync(now: boolean): Promise<boolean>;
  /** Writes the file, which starts at `position` if that is given. */
  create(folder: PrivateFolder, position?: Position): Promise<void>;
  /** Why a request must not pass. `edition` is that of the file from which its caller has its secret. */
  refusal(context: string, edition: string, connectedAt: number): KubecredError | undefined;
}

// Some editors move a file away before they write the new one.
const GONE_AFTER_MS = 1000;
const RETRY_MS = 2000;
// The time between kubectl's reading of a kubeconfig and its writing it back.
const OVERLAP_MS = 100;
// The time between kubectl's reading of its kubeconfig and its connecting, and then to its last request.
const CONNECT_MS = 1000;
const COMMAND_MS = 10_000;

/** No context has an empty name. */
export function callerSecret({ seed }: StoredExport): string {
  return grantSecret(seed, '', 'caller');
}

export function servedFor({ contexts }: Pick<StoredExport, 'contexts'>, { served }: Catalog): Served[] {
  return [...served.values()].filter(({ offer }) => !contexts || contexts.includes(offer.name));
}

/** The position of the sources, within the contexts that an export has. */
export function sourcePosition(stored: Pick<StoredExport, 'contexts'>, catalog: Catalog): Position {
  const { currentContext } = catalog.source;
  return {
    current: !stored.contexts || stored.contexts.includes(currentContext) ? currentContext : (stored.contexts[0] ?? ''),
    namespaces: new Map(servedFor(stored, catalog).map(({ offer }) => [offer.name, offer.namespace ?? ''])),
  };
}

/** Format 1 did not record an app's real folder. The links above the app's own are followed once, as they were then. */
function reopenFolder({ file, folder }: StoredExport): PrivateFolder | undefined {
  if (folder) return reopenPrivateFolder(folder);
  const parent = ifPossible(() => realpathSync.native(dirname(dirname(file))));
  return parent === undefined ? undefined : reopenPrivateFolder(join(parent, basename(dirname(file))));
}

function outdatedError(context: string): KubecredError {
  const summary = `the context or namespace was changed just as this command read ${quote(context)} from the agent's kubeconfig`;
  return new KubecredError('agent-kubeconfig-outdated', summary, { fix: 'Run the command again.' });
}

function writeIfChanged(folder: PrivateFolder, name: string, text: string): void {
  if (folder.read(name)?.toString() !== text) folder.write(name, text);
}

export function createExport(initial: StoredExport, options: ExportOptions): Export {
  const { paths, sources, script, onProblem } = options;
  let stored = initial;
  const { file, seed, kind } = stored;
  const isMain = file === paths.kubeconfig;
  let looked: { readonly catalog: Catalog; readonly signature?: string; readonly at: number } | undefined;
  let written: { readonly text: string; readonly entries?: ReadonlyMap<string, string> } | undefined;
  let position: Position | undefined;
  /** Rises whenever the sources move a shell to another context or namespace. It is part of the shell's secrets. */
  let edition = 0;
  let moved: { readonly contexts: ReadonlySet<string>; readonly from: number; readonly until: number } | undefined;
  let missingSince: number | undefined;
  let unwritten: WriteThrough['failure'];
  let recent: { readonly rewrite: () => Promise<void>; readonly at: number } | undefined;
  let warning: KubecredError | undefined;
  let failure: KubecredError | undefined;

  const specOf = ({ offer, server, id, listener, path = '' }: Served): ContextSpec => {
    const target = targetOf(offer);
    const overridden = Boolean(stored.policy ?? stored.contexts);
    const suffix = edition > 0 ? `~${edition}` : '';
    const spec = grantEntries(offer, {
      url: `https://${LOOPBACK}:${listener.port}${path}`,
      ca: options.ca,
      secret: grantSecret(seed, offer.name, server) + suffix,
      extensions: markCluster(target?.endpoint, { by: 'agent', sources, overridden, cluster: target?.cluster }),
    });
    const needsCaller = kind === 'shell' && target && readsEnvironment(target);
    return needsCaller ? { ...spec, user: script.user(dirname(file), id + suffix) } : spec;
  };

  const formatMain = (specs: readonly ContextSpec[], catalog: Catalog, at: Position): string => {
    const mirror = mirrorOf(catalog.source, seed);
    const offered = specs.map(({ name, cluster }) => ({ context: name, server: String(cluster.server) }));
    const authority = digestOf(specs[0]?.cluster['certificate-authority-data']);
    const baseline = addBaseline(paths, { version: 1, ...mirror, offered, authority });
    const list = (entries: 'cluster' | 'user'): ReturnType<typeof listMirrored> =>
      listMirrored(mirror, entries, paths.placeholder);
    return files.formatExport(specs, at, { clusters: list('cluster'), users: [...list('user'), baseline] });
  };

  const sourcesChangedAt = (): number =>
    Math.max(...sources.map((each) => ifPossible(() => statSync(each).ctimeMs) ?? 0));

  /** A command that has read the old position would act where plain kubectl no longer does. */
  const noteMove = (found: Position | undefined, next: Position): void => {
    const contexts = kind === 'shell' && found ? movedContexts(found, next) : undefined;
    if (!contexts?.size) return;
    edition += 1;
    moved = { contexts, from: sourcesChangedAt(), until: Infinity };
  };

  const takeEdits = async (existing: KubeconfigFile): Promise<void> => {
    if (!isMain) {
      // What was discarded is no longer in the file, so the warning stays until the next `agent env` for it.
      const discarded = written?.entries && files.discardedWarning(written.entries, existing);
      if (discarded && !warning) onProblem(discarded);
      warning = discarded ?? warning;
      return;
    }
    const result = await writeThrough(existing, { paths, sources, seed });
    const news = result.conflict ?? (unwritten ? undefined : result.failure?.error);
    if (news) onProblem(news);
    [unwritten, warning] = [result.failure, result.conflict ?? warning];
    recent = result.rewrite && { rewrite: result.rewrite, at: Date.now() };
    await options.refresh();
  };

  const restoreEdits = async (): Promise<void> => {
    const last = recent;
    if (!last || looked?.catalog === options.catalog()) return;
    recent = undefined;
    if (sourcesChangedAt() - last.at < OVERLAP_MS) await last.rewrite().then(options.refresh);
  };

  const update = async (folder: PrivateFolder, now: boolean, start?: Position): Promise<void> => {
    if (kind === 'shell') writeIfChanged(folder, script.name, script.text(callerSecret(stored)));
    if (isMain) writeIfChanged(folder, basename(paths.placeholder), PLACEHOLDER);
    if (stored.folder !== folder.realPath) stored = { ...stored, folder: folder.realPath };
    await restoreEdits();
    const signature = files.signatureOf(file);
    const before = folder.read(basename(file));
    const existing = files.parseExport(before, file);
    const isEdited = before?.toString() !== written?.text;
    looked = { catalog: options.catalog(), signature, at: Date.now() };
    // `command > "$KUBECONFIG"` leaves it empty for a while, and a syntax error is for its author to correct.
    if (isMain && before && !existing?.document.value && !now) return;
    if (existing?.document.value && isEdited) await takeEdits(existing);
    else unwritten = undefined;

    const catalog = options.catalog();
    const [source, found] = [sourcePosition(stored, catalog), existing && positionOf(existing)];
    const following = { isApp: kind === 'app', isSourceLater: sourcesChangedAt() > files.changedAt(file) };
    const kept = isMain
      ? undefined
      : keepChoices(source, start ?? found, start ? undefined : parseRecord(existing), following);
    position = kept?.position ?? source;
    looked = { ...looked, catalog };
    noteMove(found, position);
    if (unwritten) return;
    const specs = servedFor(stored, catalog).map(specOf);
    const extensions = [{ name: RECORD_EXTENSION, extension: kept?.record }];
    const text = isMain ? formatMain(specs, catalog, position) : files.formatExport(specs, position, { extensions });
    if (text !== before?.toString()) files.replaceExport(folder, file, before, text);
    written = { text, entries: isMain ? undefined : files.digestEntries(files.parseExport(Buffer.from(text), file)) };
    // Another program may have written since.
    const after = files.signatureOf(file);
    looked = { ...looked, signature: folder.read(basename(file))?.toString() === text ? after : undefined };
    if (moved?.until === Infinity) moved = { ...moved, until: Date.now() + CONNECT_MS };
  };

  const isStale = (): boolean => looked?.catalog !== options.catalog() || looked.signature !== files.signatureOf(file);

  // Deleting a kubeconfig is how its secrets are revoked. The one for plain shells is written again.
  const sync = async (now: boolean): Promise<boolean> => {
    const isDue =
      (failure ?? unwritten) &&
      (hasCode(failure, 'kubeconfig-locked', 'kubeconfig-changed') || Date.now() - (looked?.at ?? 0) > RETRY_MS);
    if (!now && !isDue && !isStale()) return true;
    if (looked?.signature !== files.signatureOf(file) || failure) {
      if (now || isMain) await files.settle(file);
      else if (files.isBeingWritten(file)) return true;
    }
    // Deleting the agent's folder ends the agent, which must not make it again.
    if (!existsSync(paths.folder)) return true;
    const folder = isMain ? openPrivateFolder(paths.folder) : reopenFolder(stored);
    try {
      const isGone = !folder?.has(basename(file));
      missingSince = isGone ? (missingSince ?? performance.now()) : undefined;
      const isFinal = missingSince !== undefined && performance.now() - missingSince > GONE_AFTER_MS;
      if (!folder || (isGone && !(isMain && (now || isFinal)))) return !isFinal;
      if (
        isStale() ||
        failure ||
        unwritten ||
        !written ||
        (now && isMain && folder.read(basename(file))?.toString() !== written.text)
      )
        await update(folder, now);
      failure = undefined;
      return true;
    } finally {
      folder?.close();
    }
  };

  return {
    stored: () => stored,
    position: () => position,
    problems: () =>
      [hasCode(failure, 'kubeconfig-changed') ? undefined : failure, unwritten?.error, warning].flatMap(
        (error) => error ?? [],
      ),
    isStale,
    sync: (now) => sync(now).catch((error: unknown) => Boolean((failure = toKubecredError(error)))),
    create: (folder, start) => update(folder, true, start),
    refusal(context, given, connectedAt) {
      if (unwritten?.contexts.has(context)) return unwritten.error;
      if (!moved?.contexts.has(context) || Number(given) === edition) return undefined;
      const isStarting =
        connectedAt >= moved.from && connectedAt <= moved.until && Date.now() < moved.until + COMMAND_MS;
      return isStarting ? (unwritten?.error ?? outdatedError(context)) : undefined;
    },
  };
}

// An export is one kubeconfig that leads to the agent, for shells or for an app. Its secrets, its limits and an app's
// identity are kept in the agent's own folder, so nothing that is written to the kubeconfig can change them.
import { realpathSync } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import { hasCode, type KubecredError, toKubecredError } from '../../core/error.js';
import { ifPossible } from '../../core/files.js';
import {
  ensurePrivateFolder,
  type PrivateFolder,
  readPrivate,
  reopenPrivateFolder,
} from '../../core/private-folder.js';
import type { Kubeconfig } from '../../kubeconfig/load.js';
import { markCluster } from '../../kubeconfig/marker.js';
import type { ContextSpec } from '../../kubeconfig/write.js';
import { targetOf } from '../contexts.js';
import { grantEntries, grantSecret } from '../grants.js';
import { LOOPBACK } from '../ports.js';
import { readsEnvironment } from '../upstreams.js';
import type { Served } from './addresses.js';
import type { CallerScript } from './caller.js';
import { type Choices, choicesIn, movedContexts, type Position } from './choices.js';
import { type ContentOptions, createChosenContent, createMirroredContent, sourcesChangedAt } from './content.js';
import { createEditions, outdatedError } from './editions.js';
import { isBeingWritten, parseExport, replaceExport, settle, signatureOf } from './export-file.js';
import { isLimited } from './limits.js';
import type { StoredExport } from './state.js';
import type { WriteThrough } from './write-through.js';

/** What the agent serves at present. */
export interface Catalog {
  readonly source: Kubeconfig;
  readonly served: ReadonlyMap<string, Served>;
}

export interface ExportOptions extends ContentOptions {
  readonly ca: string;
  readonly script: CallerScript;
  readonly catalog: () => Catalog;
}

export interface Export {
  stored(): StoredExport;
  position(): Position | undefined;
  problems(): KubecredError[];
  /** Set once an edit of a limited shell's file was discarded. Its requests are then refused. */
  discarded(): KubecredError | undefined;
  /** Whether the file or the sources have changed since the last look. */
  isStale(): boolean;
  /** Brings the file up to date. Resolves to false once it has been deleted. With `now`, a user waits for it. */
  sync(now: boolean): Promise<boolean>;
  /** Writes the file, which starts at `position` if that is given. */
  create(folder: PrivateFolder, position?: Position): Promise<void>;
  /** Why a request must not pass. `edition` is that of the file from which its caller has its secret. */
  refusal(context: string, edition: number, connectedAt: number): KubecredError | undefined;
}

// Some editors move a file away before they write the new one.
const GONE_AFTER_MS = 1000;
const RETRY_MS = 2000;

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

export function createExport(initial: StoredExport, options: ExportOptions): Export {
  const { paths, sources, script } = options;
  const { file, seed, kind } = initial;
  const name = basename(file);
  const isMain = file === paths.kubeconfig;
  const content = (isMain ? createMirroredContent : createChosenContent)(initial, options);
  const companions = {
    ...content.companions,
    ...(kind === 'shell' && { [script.name]: script.text(callerSecret(initial)) }),
  };
  const editions = createEditions();
  let stored = initial;
  let looked: { readonly catalog?: Catalog; readonly signature?: string; readonly at: number } = { at: 0 };
  let written: { readonly text: string; readonly choices: Choices } | undefined;
  let position: Position | undefined;
  let missingSince: number | undefined;
  let unwritten: WriteThrough['failure'];
  let failure: KubecredError | undefined;

  const specOf = ({ offer, server, id, listener, path = '' }: Served): ContextSpec => {
    const target = targetOf(offer);
    const marker = { by: 'agent', sources, overridden: isLimited(stored), cluster: target?.cluster } as const;
    const spec = grantEntries(offer, {
      url: `https://${LOOPBACK}:${listener.port}${path}`,
      ca: options.ca,
      secret: grantSecret(seed, offer.name, server) + editions.suffix(),
      extensions: markCluster(target?.endpoint, marker),
    });
    const needsCaller = kind === 'shell' && target && readsEnvironment(target);
    return needsCaller ? { ...spec, user: script.user(dirname(file), id + editions.suffix()) } : spec;
  };

  const update = async (folder: PrivateFolder, now: boolean, start?: Position): Promise<void> => {
    for (const [other, text] of Object.entries(companions)) {
      if (folder.read(other)?.toString() !== text) folder.write(other, text);
    }
    if (stored.folder !== folder.realPath) stored = { ...stored, folder: folder.realPath };
    const hasSourceChanged = looked.catalog !== options.catalog();
    looked = { catalog: options.catalog(), signature: signatureOf(file), at: Date.now() };
    const before = folder.read(name);
    const found = before?.toString();
    // The agent's own text is not parsed, which for thousands of contexts takes seconds.
    const own = written?.text === found ? written : undefined;
    const parsed = own ? undefined : parseExport(before, file);
    const edited = parsed?.document.value ? parsed : undefined;
    const existing = own?.choices ?? (edited && choicesIn(edited));
    // `command > "$KUBECONFIG"` leaves it empty for a while, and a syntax error is for its author to correct.
    if (isMain && before && !existing && !now) return;
    unwritten = await content.take({ edited, written: written?.text, hasSourceChanged });

    const catalog = options.catalog();
    const choices = content.choose(sourcePosition(stored, catalog), start ? { position: start } : (existing ?? {}));
    [position, looked] = [choices.position, { ...looked, catalog }];
    if (kind === 'shell' && existing)
      editions.outdate(movedContexts(existing.position, position), sourcesChangedAt(sources));
    if (unwritten) return;
    const text = content.format(servedFor(stored, catalog).map(specOf), choices, catalog.source);
    if (text !== found) replaceExport(folder, file, { before, isDamaged: Boolean(before && !own && !parsed) }, text);
    written = { text, choices };
    editions.publish();
    // Another program may have written since.
    const signature = signatureOf(file);
    looked = { ...looked, signature: folder.read(name)?.toString() === text ? signature : undefined };
  };

  const isStale = (): boolean => looked.catalog !== options.catalog() || looked.signature !== signatureOf(file);

  const needsUpdate = (now: boolean): boolean => {
    if (isStale() || hasCode(failure, 'kubeconfig-locked', 'kubeconfig-changed')) return true;
    if (failure ?? unwritten) return now || Date.now() - looked.at > RETRY_MS;
    return now && isMain && ifPossible(() => readPrivate(file))?.toString() !== written?.text;
  };

  // Deleting a kubeconfig is how its secrets are revoked. The one for plain shells is written again.
  const sync = async (now: boolean): Promise<boolean> => {
    if (!needsUpdate(now)) return true;
    if (looked.signature !== signatureOf(file) || failure) {
      if (now || kind === 'shell') await settle(file);
      else if (isBeingWritten(file)) return true;
    }
    // Deleting the agent's folder ends the agent, which must not make it again.
    const own = ifPossible(() => realpathSync.native(paths.folder));
    if (own === undefined) return true;
    const folder = isMain
      ? reopenPrivateFolder(ensurePrivateFolder(join(own, relative(paths.folder, dirname(file)))))
      : reopenFolder(stored);
    try {
      const isMissing = !folder?.has(name);
      missingSince = isMissing ? (missingSince ?? performance.now()) : undefined;
      const isDeleted = missingSince !== undefined && performance.now() - missingSince > GONE_AFTER_MS;
      if (!folder || (isMissing && !(isMain && (now || isDeleted)))) return !isDeleted;
      await update(folder, now);
      [failure, missingSince] = [undefined, undefined];
      return true;
    } finally {
      folder?.close();
    }
  };

  // After such an edit, plain kubectl could be someone else. An app's edit is only reported: it has no user to tell.
  const discarded = (): KubecredError | undefined => (kind === 'shell' && !isMain ? content.warning() : undefined);

  return {
    discarded,
    stored: () => stored,
    position: () => position,
    problems() {
      const lasting = hasCode(failure, 'kubeconfig-changed') ? undefined : failure;
      return [lasting, unwritten?.error, discarded() ? undefined : content.warning()].filter(
        (error) => error !== undefined,
      );
    },
    isStale,
    sync: (now) =>
      sync(now).catch((error: unknown) => {
        failure = toKubecredError(error);
        return true;
      }),
    create: (folder, start) => update(folder, true, start),
    refusal(context, edition, connectedAt) {
      if (unwritten?.contexts.has(context)) return unwritten.error;
      if (discarded()) return discarded();
      return editions.isOutdated(context, edition, connectedAt)
        ? (unwritten?.error ?? outdatedError(context))
        : undefined;
    },
  };
}

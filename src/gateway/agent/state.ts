import { renameSync } from 'node:fs';
import { join } from 'node:path';
import * as v from 'valibot';
import { parseJson } from '../../core/encoding.js';
import { KubecredError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { readPrivate, writePrivate } from '../../core/private-folder.js';
import { locateStateFolder } from '../../credentials/state-folder.js';
import type { Presence } from '../control/client.js';
import { limitsSchema } from './limits.js';

const port = v.pipe(v.number(), v.integer(), v.minValue(1), v.maxValue(65_535));
const secret = v.pipe(v.string(), v.minLength(32));

const addressSchema = v.object({
  context: v.string(),
  server: v.string(),
  port,
  shared: v.optional(v.literal(true)),
});

const identitySchema = v.object({
  /** Those of the clouds' tools that hold no secret. */
  variables: v.record(v.string(), v.string()),
  /** The names of those that do. */
  withheld: v.array(v.string()),
  /** Of both, keyed by the seed. */
  digest: v.string(),
  /** Such as PATH. Format 2 has neither this nor the next. */
  system: v.optional(v.record(v.string(), v.string())),
  /** A digest of each other variable. */
  others: v.optional(v.record(v.string(), v.string())),
});

const exportSchema = v.object({
  file: v.string(),
  /** The kubeconfig's secrets derive from it. */
  seed: secret,
  kind: v.picklist(['shell', 'app']),
  /** The file's folder, with no link in its path. */
  folder: v.optional(v.string()),
  ...limitsSchema.entries,
  /** For an app. Without it, the agent's own variables apply. */
  identity: v.optional(identitySchema),
});

const sourceSetSchema = v.object({
  /** The kubeconfig files that the agent serves. */
  sources: v.array(v.string()),
  /** The kubeconfigs that it makes from them. */
  exports: v.array(exportSchema),
});

// Format 3 is written, which an earlier kubecred refuses. It would ignore a limit, and serve those secrets without it.
const stateSchema = v.object({
  version: v.picklist([2, 3]),
  ...sourceSetSchema.entries,
  addresses: v.array(addressSchema),
  /** What it served before it was started with other sources. */
  dormant: v.optional(v.array(sourceSetSchema), []),
  /** The apps whose kubeconfig was deleted or made from other sources, with their limits. */
  revoked: v.optional(v.array(v.object({ file: v.string(), ...limitsSchema.entries })), []),
});

const firstStateSchema = v.object({
  ...stateSchema.entries,
  version: v.literal(1),
  exports: v.array(v.pick(exportSchema, ['file', 'seed'])),
});

/** What is kept across restarts. It holds no real credential. */
export type AgentState = v.InferOutput<typeof stateSchema>;
export type SourceSet = v.InferOutput<typeof sourceSetSchema>;
export type StoredAddress = v.InferOutput<typeof addressSchema>;
export type StoredExport = v.InferOutput<typeof exportSchema>;
export type StoredIdentity = v.InferOutput<typeof identitySchema>;

export interface ShellFiles {
  /** The one for shells with no limits. */
  readonly kubeconfig: string;
  /** See baselines.ts and mirror.ts. */
  readonly baselines: string;
  readonly placeholder: string;
}

/** The shells' files are those of the first sources that were served. For others, see source-sets.ts. */
export interface AgentPaths extends ShellFiles {
  readonly stateFolder: string;
  readonly folder: string;
  readonly state: string;
  readonly presence: string;
  readonly log: string;
}

export function locateShellFiles(folder: string): ShellFiles {
  return {
    kubeconfig: join(folder, 'config'),
    baselines: join(folder, 'baselines'),
    placeholder: join(folder, 'placeholder'),
  };
}

export function locateAgent(host: Host): AgentPaths {
  const stateFolder = locateStateFolder(host);
  const folder = join(stateFolder, 'agent');
  return {
    stateFolder,
    folder,
    state: join(folder, 'state.json'),
    presence: join(folder, 'running.json'),
    ...locateShellFiles(folder),
    log: join(folder, 'log'),
  };
}

/** A damaged file is set aside. One from a later kubecred is left alone, and refused. */
export function loadState({ state: file, kubeconfig }: AgentPaths): AgentState {
  const bytes = readPrivate(file);
  const value = parseJson(bytes?.toString() ?? '');
  const parsed = v.safeParse(v.variant('version', [firstStateSchema, stateSchema]), value);
  if (parsed.success) {
    const exports = parsed.output.exports.map(
      (each): StoredExport => ({ kind: each.file === kubeconfig ? 'shell' : 'app', ...each }),
    );
    return { ...parsed.output, version: 3, exports };
  }
  if (v.is(v.object({ version: v.pipe(v.number(), v.gtValue(1)) }), value)) {
    throw new KubecredError('agent-version-mismatch', `the agent's files, in format ${value.version}, cannot be read`, {
      origin: { file },
      fix: 'A newer kubecred wrote them. Upgrade, or stop that agent with its own kubecred and remove the file.',
    });
  }
  // All of it can be recreated, with new secrets.
  if (bytes) renameSync(file, `${file}.damaged`);
  return { version: 3, sources: [], addresses: [], exports: [], dormant: [], revoked: [] };
}

export function saveStored(file: string, value: AgentState | Presence): void {
  const text = `${JSON.stringify(value, null, 2)}\n`;
  if (readPrivate(file)?.toString() !== text) writePrivate(file, text);
}

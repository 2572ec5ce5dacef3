import { renameSync } from 'node:fs';
import { join } from 'node:path';
import * as v from 'valibot';
import { parseJson } from '../../core/encoding.js';
import { KubecredError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { readPrivate, writePrivate } from '../../core/private-folder.js';
import { locateStateFolder } from '../../credentials/state-folder.js';
import { policySchema } from '../policy/policy.js';

const port = v.pipe(v.number(), v.integer(), v.minValue(1), v.maxValue(65_535));
const secret = v.pipe(v.string(), v.minLength(32));

const addressSchema = v.object({
  context: v.string(),
  server: v.string(),
  port,
  shared: v.optional(v.literal(true)),
});

const identitySchema = v.object({
  variables: v.record(v.string(), v.string()),
  /** The names of the variables that hold secrets. */
  withheld: v.array(v.string()),
  /** Of all variables, keyed by the seed. */
  digest: v.string(),
});

const exportSchema = v.object({
  file: v.string(),
  /** The kubeconfig's secrets derive from it. */
  seed: secret,
  kind: v.picklist(['shell', 'app']),
  /** The file's folder, with no link in its path. */
  folder: v.optional(v.string()),
  policy: v.optional(policySchema),
  /** For an app. Without it, the agent's own variables apply. */
  identity: v.optional(identitySchema),
});

// A kubecred that knows only format 1 refuses this one. It would ignore a policy, and serve its secrets with no limit.
const stateSchema = v.object({
  version: v.literal(2),
  /** The kubeconfig files that the agent last served. */
  sources: v.array(v.string()),
  addresses: v.array(addressSchema),
  /** The kubeconfigs that it keeps up to date. */
  exports: v.array(exportSchema),
});

const firstStateSchema = v.object({
  ...stateSchema.entries,
  version: v.literal(1),
  exports: v.array(v.pick(exportSchema, ['file', 'seed'])),
});

const presenceSchema = v.object({
  version: v.literal(1),
  pid: v.pipe(v.number(), v.integer(), v.minValue(1)),
  port,
  ca: v.string(),
  secret,
});

/** What is kept across restarts. It holds no real credential. */
export type AgentState = v.InferOutput<typeof stateSchema>;
export type StoredAddress = v.InferOutput<typeof addressSchema>;
export type StoredExport = v.InferOutput<typeof exportSchema>;
export type StoredIdentity = v.InferOutput<typeof identitySchema>;
/** How to reach the running agent. A killed one leaves it behind. */
export type Presence = v.InferOutput<typeof presenceSchema>;

export interface AgentPaths {
  readonly stateFolder: string;
  readonly folder: string;
  readonly state: string;
  readonly presence: string;
  /** The one for shells. */
  readonly kubeconfig: string;
  /** A kubeconfig with no login, for a shell that asked for limits and could not get them. */
  readonly blocked: string;
  readonly log: string;
}

export function locateAgent(host: Host): AgentPaths {
  const stateFolder = locateStateFolder(host);
  const folder = join(stateFolder, 'agent');
  return {
    stateFolder,
    folder,
    state: join(folder, 'state.json'),
    presence: join(folder, 'running.json'),
    kubeconfig: join(folder, 'config'),
    blocked: join(folder, 'blocked'),
    log: join(folder, 'log'),
  };
}

/** Returns nothing for a damaged file. One from a later kubecred is left alone, and refused. */
function parseStored<Schema extends v.GenericSchema>(
  schema: Schema,
  bytes: Buffer | undefined,
  file: string,
): v.InferOutput<Schema> | undefined {
  const value = parseJson(bytes?.toString() ?? '');
  const parsed = v.safeParse(schema, value);
  if (parsed.success) return parsed.output;
  if (v.is(v.object({ version: v.pipe(v.number(), v.gtValue(1)) }), value)) {
    throw new KubecredError('agent-version-mismatch', `the agent's files, in format ${value.version}, cannot be read`, {
      origin: { file },
      fix: 'A newer kubecred wrote them. Upgrade, or stop that agent with its own kubecred and remove the file.',
    });
  }
  return undefined;
}

export function loadState({ state: file, kubeconfig }: AgentPaths): AgentState {
  const bytes = readPrivate(file);
  const state = parseStored(v.variant('version', [firstStateSchema, stateSchema]), bytes, file);
  // All of it can be recreated, with new secrets.
  if (bytes && !state) renameSync(file, `${file}.damaged`);
  if (state?.version === 1) {
    const exports = state.exports.map(
      (each): StoredExport => ({ ...each, kind: each.file === kubeconfig ? 'shell' : 'app' }),
    );
    return { ...state, version: 2, exports };
  }
  return state ?? { version: 2, sources: [], addresses: [], exports: [] };
}

/** The agent's own kubeconfigs, and the files that they stand for. */
export function loadKnownFiles(paths: AgentPaths): { sources: string[]; exports: string[] } {
  const { sources, exports } = loadState(paths);
  return { sources, exports: [paths.kubeconfig, paths.blocked, ...exports.map(({ file }) => file)] };
}

export function loadPresence({ presence: file }: AgentPaths): Presence | undefined {
  return parseStored(presenceSchema, readPrivate(file), file);
}

export function saveStored(file: string, value: AgentState | Presence): void {
  const text = `${JSON.stringify(value, null, 2)}\n`;
  if (readPrivate(file)?.toString() !== text) writePrivate(file, text);
}

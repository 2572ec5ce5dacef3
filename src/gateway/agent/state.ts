import { renameSync } from 'node:fs';
import { join } from 'node:path';
import * as v from 'valibot';
import { parseJson } from '../../core/encoding.js';
import { KubecredError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { locateStateFolder, readPrivate, writePrivate } from '../private-files.js';

const port = v.pipe(v.number(), v.integer(), v.minValue(1), v.maxValue(65_535));
const secret = v.pipe(v.string(), v.minLength(32));

const stateSchema = v.object({
  version: v.literal(1),
  /** The kubeconfig files that the agent last served. */
  sources: v.array(v.string()),
  addresses: v.array(v.object({ context: v.string(), server: v.string(), port })),
  /** The kubeconfigs that it keeps up to date. Each one's secrets derive from its seed. */
  exports: v.array(v.object({ file: v.string(), seed: secret })),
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
/** How to reach the running agent. A killed one leaves it behind. */
export type Presence = v.InferOutput<typeof presenceSchema>;

export interface AgentPaths {
  readonly stateFolder: string;
  readonly folder: string;
  readonly state: string;
  readonly presence: string;
  /** The one for shells. */
  readonly kubeconfig: string;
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
  if (v.is(v.object({ version: v.pipe(v.number(), v.gtValue(1)) }), value)) {
    throw new KubecredError('agent-version-mismatch', `the agent's files are in format ${value.version}, not 1`, {
      origin: { file },
      fix: 'A newer kubecred wrote them. Upgrade, or stop that agent with its own kubecred and remove the file.',
    });
  }
  const parsed = v.safeParse(schema, value);
  return parsed.success ? parsed.output : undefined;
}

export function loadState({ state: file }: AgentPaths): AgentState {
  const bytes = readPrivate(file);
  const state = parseStored(stateSchema, bytes, file);
  // All of it can be recreated, with new secrets.
  if (bytes && !state) renameSync(file, `${file}.damaged`);
  return state ?? { version: 1, sources: [], addresses: [], exports: [] };
}

export function loadPresence({ presence: file }: AgentPaths): Presence | undefined {
  return parseStored(presenceSchema, readPrivate(file), file);
}

export function saveStored(file: string, value: AgentState | Presence): void {
  const text = `${JSON.stringify(value, null, 2)}\n`;
  if (readPrivate(file)?.toString() !== text) writePrivate(file, text);
}

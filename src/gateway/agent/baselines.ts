// A tool may write back a version of the shells' kubeconfig that the agent has replaced since. So each version names its
// baseline: what it held before any tool changed it. Only what differs from that is the tool's doing.
import { createHash } from 'node:crypto';
import { mkdirSync, readdirSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import * as v from 'valibot';
import { isMapping, parseJson } from '../../core/encoding.js';
import { ifPossible, writing } from '../../core/files.js';
import { checkPrivateFolder, readPrivate, writePrivate } from '../../core/private-folder.js';
import type { KubeconfigFile } from '../../kubeconfig/parse.js';
import type { Fields } from './entries.js';
import type { Entries } from './mirror.js';
import type { AgentPaths } from './state.js';

/**
 * The user that names the baseline. kubectl writes back entries, and not the rest of a file that it read earlier. This
 * name sorts last, so a file that is cut short has no baseline, and nothing counts as removed from it.
 */
export const BASELINE_USER = '~kubecred';

const PREFIX = 'baseline-';
const KEPT = 32;
const entries = v.custom<Entries>(isMapping);

const baselineSchema = v.object({
  version: v.literal(1),
  current: v.string(),
  cluster: entries,
  user: entries,
  context: entries,
  /** For each context: its address at the agent, and the sources' cluster and user that the agent's entries stand for. */
  offered: v.array(
    v.object({ context: v.string(), server: v.optional(v.string()), cluster: v.string(), user: v.string() }),
  ),
  /** A digest of the agent's CA. */
  authority: v.optional(v.string()),
});

export type Baseline = v.InferOutput<typeof baselineSchema>;

export function listOffered(contexts: Entries, servers: ReadonlyMap<string, string>): Baseline['offered'] {
  const nameOf = (value: unknown): string => (typeof value === 'string' ? value : '');
  return Object.entries(contexts).map(([context, { cluster, user }]) => ({
    context,
    server: servers.get(context),
    cluster: nameOf(cluster),
    user: nameOf(user),
  }));
}

export function digestOf(text: unknown, length = 16): string {
  return createHash('sha256').update(String(text)).digest('hex').slice(0, length);
}

export function baselineNameIn({ users }: KubeconfigFile): string | undefined {
  return new RegExp(`^${PREFIX}([\\da-f]{16})$`).exec(users.get(BASELINE_USER)?.fields.token ?? '')?.[1];
}

/** Then its writer has finished, as kubectl has once its lock is gone. */
export function endsWithBaseline(bytes: Buffer | undefined): boolean {
  return new RegExp(`token: ${PREFIX}[\\da-f]{16}\\n$`).test(bytes?.subarray(-64).toString() ?? '');
}

export function loadBaseline({ baselines }: AgentPaths, name: string): Baseline | undefined {
  const parsed = v.safeParse(baselineSchema, parseJson(readPrivate(join(baselines, name))?.toString() ?? ''));
  return parsed.success ? parsed.output : undefined;
}

export function saveBaseline({ baselines }: AgentPaths, name: string, baseline: Baseline): void {
  // Its parents are not made: deleting the agent's folder ends the agent.
  if (!checkPrivateFolder(baselines)) writing(baselines, () => mkdirSync(baselines, { mode: 0o700 }));
  writePrivate(join(baselines, name), JSON.stringify(baseline));
  const files = readdirSync(baselines).map((each) => join(baselines, each));
  if (files.length <= KEPT) return;
  const age = new Map(files.map((file) => [file, ifPossible(() => statSync(file).mtimeMs) ?? 0]));
  const oldestFirst = files.sort((a, b) => (age.get(a) ?? 0) - (age.get(b) ?? 0));
  for (const file of oldestFirst.slice(0, -KEPT)) rmSync(file, { force: true });
}

/** Saves the baseline of a new version, and returns the user that names it. */
export function addBaseline(paths: AgentPaths, baseline: Baseline): Fields {
  const name = digestOf(JSON.stringify(baseline));
  saveBaseline(paths, name, baseline);
  return { name: BASELINE_USER, user: { token: PREFIX + name } };
}

import { createHash } from 'node:crypto';
import * as v from 'valibot';
import type { KubeconfigFile } from '../../kubeconfig/parse.js';
import { listAt } from './entries.js';

/** In each of its kubeconfigs, the agent records what it wrote. What differs from that is someone else's change. */
export const RECORD_EXTENSION = 'kubecred/followed';

const namespaces = v.nullish(v.array(v.object({ context: v.string(), namespace: v.string() })), []);

const recordSchema = v.object({
  version: v.literal(1),
  /** This and `namespaces` are the values that were copied from the sources. */
  'current-context': v.optional(v.string()),
  namespaces,
  /** The chosen namespaces of contexts that are absent at present. */
  remembered: namespaces,
  /** The address of each context, and a digest of the CA. A file of format 1 has neither. */
  offered: v.nullish(v.array(v.object({ context: v.string(), server: v.string() })), []),
  authority: v.optional(v.string()),
});

export type WriteRecord = v.InferOutput<typeof recordSchema>;

export function parseRecord(file: KubeconfigFile | undefined): WriteRecord | undefined {
  const item = listAt(file?.document.value, 'extensions').find(({ name }) => name === RECORD_EXTENSION);
  const parsed = v.safeParse(recordSchema, item?.extension);
  return parsed.success ? parsed.output : undefined;
}

export function authorityDigest(data: unknown): string {
  return createHash('sha256').update(String(data)).digest('hex').slice(0, 16);
}

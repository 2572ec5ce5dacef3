import * as v from 'valibot';
import type { ErrorCode } from '../core/codes/index.js';
import { formatTime } from '../core/duration.js';
import type { KubecredError } from '../core/error.js';
import type { LinkState } from './reconcile.js';

const text = v.optional(v.string());

/** What `link list -o json` prints for a link, and what the status ConfigMap holds. It has no credential. */
export const reportSchema = v.object({
  name: v.string(),
  health: v.picklist(['healthy', 'failing', 'revoked', 'invalid']),
  code: text,
  reason: text,
  fix: text,
  server: text,
  renewer: text,
  renewerExpiresAt: text,
  /** The earliest among the consumers, like `renewAt`. */
  expiresAt: text,
  renewAt: text,
  /** Needs of the consumers that their rights did not meet when the link was applied. */
  warnings: v.optional(v.array(v.string())),
  /** One for each consumer. */
  targets: v.array(
    v.object({
      consumer: v.string(),
      namespace: v.string(),
      name: v.string(),
      expiresAt: text,
      renewAt: text,
      rights: v.optional(
        v.array(v.object({ kind: v.picklist(['Role', 'ClusterRole']), name: v.string(), namespace: text })),
      ),
    }),
  ),
});

/** What `link list -o json` prints. */
export const listingSchema = v.object({ version: v.literal(1), links: v.array(reportSchema) });

export type Listing = v.InferOutput<typeof listingSchema>;
export type LinkReport = v.InferOutput<typeof reportSchema>;
export type Health = LinkReport['health'];

const HEALTH: Partial<Record<ErrorCode, Health>> = {
  'link-invalid': 'invalid',
  'link-version-unknown': 'invalid',
  'link-renewer-rejected': 'revoked',
  'link-renewer-forbidden': 'revoked',
  'link-account-gone': 'revoked',
  'link-handle-gone': 'revoked',
  'link-binding-gone': 'revoked',
};

export function healthOf(problem: KubecredError | undefined): Health {
  return problem ? (HEALTH[problem.code] ?? 'failing') : 'healthy';
}

function earliest(...times: readonly (number | undefined)[]): string | undefined {
  const time = Math.min(...times.map((candidate) => candidate ?? Infinity));
  return time === Infinity ? undefined : formatTime(time);
}

export function reportOf({ source, link, consumers, renewer, problem }: LinkState): LinkReport {
  const warnings = consumers.flatMap((consumer) => consumer.warnings ?? []);
  return {
    name: source.name,
    health: healthOf(problem),
    code: problem?.code,
    reason: problem?.message,
    fix: problem?.fix,
    server: link?.server,
    renewer: link?.mode,
    renewerExpiresAt: earliest(renewer?.expiresAt),
    expiresAt: earliest(...consumers.map(({ schedule }) => schedule?.expiresAt)),
    renewAt: earliest(...consumers.map(({ schedule }) => schedule?.renewAt)),
    warnings: warnings.length > 0 ? warnings : undefined,
    targets: consumers.map(({ for: consumer, namespace, name, schedule, rights }) => ({
      consumer,
      namespace,
      name,
      expiresAt: earliest(schedule?.expiresAt),
      renewAt: earliest(schedule?.renewAt),
      rights: [...rights],
    })),
  };
}

import type { ErrorCode } from '../core/codes/index.js';
import type { Origin } from '../core/error.js';

export const HOPS = ['kubeconfig', 'credential', 'network', 'tls', 'identity', 'permission', 'kubelet'] as const;

/** These have a finding only in a cluster with extension servers, and only with a command. */
export const FURTHER_HOPS = ['aggregation', 'command'] as const;

/**
 * One step on the way of a request.
 *
 * @example
 * const isLocal = (hop: Hop) => hop === 'kubeconfig' || hop === 'credential';
 */
export type Hop = (typeof HOPS)[number] | (typeof FURTHER_HOPS)[number];

/**
 * One statement about one hop of one context. Its text is safe to print and to share.
 *
 * @example
 * if (finding.fixVerified) console.log(finding.fix);
 */
export interface Finding {
  readonly context: string;
  readonly hop: Hop;
  readonly status: 'pass' | 'warn' | 'fail' | 'skip';
  /** Set for every `warn` and `fail`, as is `fix`. */
  readonly code?: ErrorCode;
  readonly summary: string;
  readonly evidence: readonly string[];
  readonly fix?: string;
  /** Doctor has applied the fix in memory, and the fault was then gone. */
  readonly fixVerified?: true;
  readonly origin?: Origin;
}

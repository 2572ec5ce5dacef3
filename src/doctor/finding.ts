import type { ErrorCode } from '../core/codes/index.js';
import type { KubecredError, Origin } from '../core/error.js';
import { redact } from '../core/redact.js';
import { printable } from '../core/text.js';

export const HOPS = ['kubeconfig', 'credential', 'network', 'tls', 'identity', 'permission', 'kubelet'] as const;

export type Hop = (typeof HOPS)[number];

/** One claim about one hop of one context. Its text is safe to print and to share. */
export interface Finding {
  readonly context: string;
  readonly hop: Hop;
  readonly status: 'pass' | 'warn' | 'fail' | 'skip';
  /** Set for every `warn` and `fail`, as is `fix`. */
  readonly code?: ErrorCode;
  readonly summary: string;
  readonly evidence: readonly string[];
  readonly fix?: string;
  readonly origin?: Origin;
}

/** A finding, before it is filed under its context and hop. */
export type Claim = Omit<Finding, 'context' | 'hop'>;

function plain(status: 'pass' | 'skip', summary: string, evidence: readonly string[]): Claim {
  const safe = (text: string): string => printable(redact(text));
  return { status, summary: safe(summary), evidence: evidence.map(safe) };
}

export function pass(summary: string, evidence: readonly string[] = []): Claim {
  return plain('pass', summary, evidence);
}

/** For a hop that could not be checked. */
export function skip(reason: string, evidence: readonly string[] = []): Claim {
  return plain('skip', reason, evidence);
}

export function fail({ code, message, evidence, fix, origin }: KubecredError): Claim {
  return { status: 'fail', code, summary: message, evidence, fix, ...(origin && { origin }) };
}

export function warn(error: KubecredError): Claim {
  return { ...fail(error), status: 'warn' };
}

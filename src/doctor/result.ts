import { catalogue, type ErrorCode } from '../core/codes/index.js';
import { type ErrorDetails, KubecredError } from '../core/error.js';
import { redact } from '../core/redact.js';
import { printable } from '../core/text.js';
import type { Finding, Hop } from './finding.js';
import type { Repair } from './repair/change.js';

/** What every check returns. It becomes a finding. */
export interface Result extends Omit<Finding, 'context' | 'hop'> {
  /** By default, the hop under which the check is listed. */
  readonly hop?: Hop;
  /** The finding offers `--fix` for it, so `fix` need not. */
  readonly repair?: Repair;
  /** A predicted failure. It is only a warning if the server accepts the caller anyway. */
  readonly unlessAccepted?: boolean;
  /** A warning that becomes a failure when one of these hops fails, since it is then what stops kubectl. */
  readonly explains?: readonly Hop[];
  /** Evidence about the command's request that met this fault. It comes first. */
  readonly occasion?: readonly string[];
  /** If one of these hops has a problem with the same `topic`, this is that fault again, and adds only its `occasion`. */
  readonly restates?: readonly Hop[];
  readonly topic?: string;
}

export function safeText(text: string): string {
  return printable(redact(text));
}

/** Only for what was really tried. */
export function pass(summary: string, evidence: readonly string[] = []): Result {
  return { status: 'pass', summary: safeText(summary), evidence: evidence.map(safeText) };
}

/** For what could not be checked. */
export function skip(reason: string, evidence: readonly string[] = []): Result {
  return { ...pass(reason, evidence), status: 'skip' };
}

export function fail({ code, message, evidence, fix, origin }: KubecredError): Result {
  return { status: 'fail', code, summary: message, evidence, fix, ...(origin && { origin }) };
}

export function warn(error: KubecredError): Result {
  return { ...fail(error), status: 'warn' };
}

export function failure(code: ErrorCode, summary: string, details: ErrorDetails): Result {
  return fail(new KubecredError(code, summary, details));
}

export function warning(code: ErrorCode, summary: string, details: ErrorDetails): Result {
  return warn(new KubecredError(code, summary, details));
}

export function hasFailed(results: readonly Pick<Result, 'status'>[]): boolean {
  return results.some(({ status }) => status === 'fail');
}

export function hasFound(results: readonly Result[], ...codes: readonly ErrorCode[]): boolean {
  return results.some(({ code }) => code && codes.includes(code));
}

/** Awaits one of the core's steps. Its coded error is a result; anything else, such as an abort, is thrown on. */
export async function attempt<T>(step: () => T | Promise<T>): Promise<T | KubecredError> {
  try {
    return await step();
  } catch (error) {
    if (error instanceof KubecredError) return error;
    throw error;
  }
}

/** The hop of an error that the core may throw at any step. */
export function hopOf({ code }: KubecredError, otherwise: Hop): Hop {
  if (code in catalogue.credential || code in catalogue.login) return 'credential';
  return code in catalogue.tls ? 'tls' : otherwise;
}

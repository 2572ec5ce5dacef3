import { catalogue, type ErrorCode } from '../core/codes/index.js';
import { type ErrorDetails, KubecredError } from '../core/error.js';
import { type Claim, fail, type Hop, warn } from './finding.js';

/** A change that `--fix` can make. `summary` is an imperative that never holds a secret. */
export type Repair = {
  readonly file: string;
  readonly summary: string;
  /** The finding that calls for it, filled in when that is filed. */
  readonly reason?: string;
} & (
  | { readonly kind: 'mode' | 'lock' }
  /** Gives the file's text from bytes that are not readable as they are. */
  | { readonly kind: 'unwrap'; readonly from: Buffer; readonly text: string }
  | { readonly kind: 'edit'; readonly edit: (text: string) => Promise<string> }
);

/** A claim, with what only doctor itself needs to know about it. */
export interface Observation extends Claim {
  readonly repair?: Repair;
  /** A failure that is predicted. It is only a warning if the server lets the caller in after all. */
  readonly unlessAccepted?: boolean;
  /** A warning that is a failure when one of these hops fails, since it is then what stops kubectl. */
  readonly explains?: readonly Hop[];
}

export function failure(code: ErrorCode, summary: string, details: ErrorDetails): Claim {
  return fail(new KubecredError(code, summary, details));
}

export function warning(code: ErrorCode, summary: string, details: ErrorDetails): Claim {
  return warn(new KubecredError(code, summary, details));
}

export function hasFailed(claims: readonly Claim[]): boolean {
  return claims.some(({ status }) => status === 'fail');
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
  return (['credential', 'tls'] as const).find((area) => code in catalogue[area]) ?? otherwise;
}

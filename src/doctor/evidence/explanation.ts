import type { ErrorCode } from '../../core/codes/index.js';
import type { KubecredError } from '../../core/error.js';
import { failure, type Result } from '../result.js';

/** One cause of a failure. */
export interface Explanation {
  /** Follows the error's own message, after a colon. */
  readonly cause?: string;
  /** Replaces the error's own message. */
  readonly summary?: string;
  readonly code?: ErrorCode;
  readonly evidence?: readonly string[];
  readonly fix: string;
  /** The evidence fits this cause, and others too. */
  readonly isGuess?: boolean;
}

/** A row of a table of explanations. It returns nothing unless the evidence points to its cause. */
export type Explainer<Evidence> = (evidence: Evidence) => Explanation | undefined | Promise<Explanation | undefined>;

const GUESS = 'Nothing here singles out one cause, so the fix is a guess';

async function findExplanation<Evidence>(
  table: readonly Explainer<Evidence>[],
  evidence: Evidence,
): Promise<Explanation | undefined> {
  for (const row of table) {
    const explanation = await row(evidence);
    if (explanation) return explanation;
  }
  return undefined;
}

/** The error with the first explanation that fits. If none does, its own fix is marked as a guess. */
export async function explain<Evidence extends { readonly error: KubecredError }>(
  table: readonly Explainer<Evidence>[],
  gathered: Evidence,
): Promise<Result> {
  const { error } = gathered;
  const found = (await findExplanation(table, gathered)) ?? { fix: error.fix, isGuess: true };
  const { code = error.code, summary = error.message, cause, evidence = [], fix, isGuess } = found;
  return failure(code, cause ? `${summary}: ${cause}` : summary, {
    origin: error.origin,
    evidence: [...error.evidence, ...evidence, ...(isGuess ? [GUESS] : [])],
    fix,
  });
}

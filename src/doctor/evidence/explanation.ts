import type { ErrorCode } from '../../core/codes/index.js';
import type { Repair } from '../repair/change.js';
import type { Adjustment } from '../trial/adjustment.js';

/** One cause of a failure. */
export interface Explanation {
  /** Follows the error's own message, after a colon. */
  readonly cause?: string;
  /** Replaces the error's own message. */
  readonly summary?: string;
  readonly code?: ErrorCode;
  readonly evidence?: readonly string[];
  readonly fix: string;
  /** What the fix changes. It is tried first, and an explanation whose fix does not help is dropped. */
  readonly adjustment?: Adjustment;
  /** The fix in that case, for a cause that is certain whatever a trial shows. */
  readonly otherwise?: string;
  readonly repair?: Repair;
  /** The evidence fits this cause, and others too. */
  readonly isGuess?: boolean;
  /** For a guess: a sentence, and the command that would decide it. Each hop has a default. */
  readonly decision?: string;
}

/** A row of a table of explanations. It returns nothing unless the evidence points to its cause. */
export type Explainer<Evidence> = (evidence: Evidence) => Explanation | undefined | Promise<Explanation | undefined>;

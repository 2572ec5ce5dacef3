import type { KubecredError } from '../../core/error.js';
import type { CheckState } from '../check.js';
import { failure, type Result } from '../result.js';
import type { Trial } from '../trial/adjustment.js';
import { listCandidates } from '../trial/candidates.js';
import { tryAdjustment } from '../trial/trial.js';
import { adviseDecision } from './decide.js';
import type { Explainer, Explanation } from './explanation.js';

interface Failure {
  readonly error: KubecredError;
  readonly state: CheckState;
}

interface Choice {
  readonly found: Explanation;
  /** Those of dropped explanations, and last that of the chosen one. */
  readonly trials: readonly Trial[];
}

const GUESS = 'Nothing here singles out one cause, so the fix is a guess';

async function chooseRow<Evidence extends Failure>(
  table: readonly Explainer<Evidence>[],
  gathered: Evidence,
): Promise<Choice> {
  const { error, state } = gathered;
  const trials: Trial[] = [];
  for (const row of table) {
    const found = await row(gathered);
    if (!found) continue;
    const trial = found.adjustment && (await tryAdjustment(state, found.adjustment, error.code));
    if (trial) trials.push(trial);
    if (trial?.outcome !== 'fails') return { found, trials };
    if (found.otherwise) return { found: { ...found, fix: found.otherwise, repair: undefined }, trials };
  }
  return { found: { fix: error.fix, isGuess: true }, trials };
}

async function chooseCandidate({ error, state }: Failure): Promise<Choice | undefined> {
  const choices = listCandidates(state).map(async (found) => {
    const trial = await tryAdjustment(state, found.adjustment, error.code);
    return trial?.outcome === 'works' ? { found, trials: [trial] } : undefined;
  });
  return (await Promise.all(choices)).find(Boolean);
}

/** The error with the first explanation that fits, or else a change that works. Failing both, its fix is a guess. */
export async function explain<Evidence extends Failure>(
  table: readonly Explainer<Evidence>[],
  gathered: Evidence,
): Promise<Result> {
  const { error, state } = gathered;
  const { origin } = error;
  if (state.isTrial) return failure(error.code, error.message, { origin, fix: error.fix });
  const row = await chooseRow(table, gathered);
  const isOpen = ({ found, trials }: Choice): boolean => Boolean(found.isGuess) && trials.at(-1)?.outcome !== 'works';
  const choice = (isOpen(row) && (await chooseCandidate(gathered))) || row;
  const { found, trials } = choice;
  const { code = error.code, summary = error.message, cause, evidence = [], fix, repair } = found;
  const isGuess = isOpen(choice);
  const result = failure(code, cause ? `${summary}: ${isGuess ? 'possibly ' : ''}${cause}` : summary, {
    origin,
    evidence: [...error.evidence, ...evidence, ...trials.map((trial) => trial.evidence), ...(isGuess ? [GUESS] : [])],
    fix: isGuess ? `${fix}\n${found.decision ?? adviseDecision(state)}` : fix,
  });
  return { ...result, repair, ...(trials.at(-1)?.outcome === 'works' && { fixVerified: true }) };
}

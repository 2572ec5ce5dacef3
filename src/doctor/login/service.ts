// The checks that a login method gives of its own.
import { KubecredError } from '../../core/error.js';
import type { CheckState, ContextFacts } from '../check.js';
import { attempt, fail, hasFound, pass, type Result, warn } from '../result.js';

/** What the next login needs of the service behind it. It is checked even while a stored token works. */
export async function checkService(state: CheckState): Promise<Result[]> {
  const { options, results, credential, target, method } = state;
  if (options.offline || hasFound(results, 'exec-denied')) return [];
  const signal = options.signal ?? new AbortController().signal;
  const report = await attempt(async () => method.checks?.service?.(signal));
  if (!report) return [];
  if (report instanceof KubecredError) {
    if (hasFound(results, report.code)) return [];
    return [{ ...(credential ? warn(report) : fail(report)), origin: target.auth.origin }];
  }
  const warnings = report.warnings.map((error): Result => ({ ...warn(error), explains: ['identity'] }));
  return [pass(report.summary, report.evidence), ...warnings];
}

/** What in the credential may be the reason for a 401 or a 403. It is named only when one has happened. */
export async function checkClaims(state: CheckState<ContextFacts | 'credential'>): Promise<Result[]> {
  const { results, credential, target, method } = state;
  const isRejected = hasFound(results, 'oidc-token-rejected');
  const isForbidden = results.some(({ hop, status }) => hop === 'permission' && status === 'fail');
  if (hasFound(results, 'exec-denied') || !(isRejected || isForbidden)) return [];
  const suspects = (await method.checks?.claims?.(credential, isRejected ? 401 : 403)) ?? [];
  return suspects.map((error) => ({
    ...warn(error),
    origin: target.auth.origin,
    ...(!isRejected && { hop: 'permission' }),
  }));
}

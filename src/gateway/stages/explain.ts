import { amend, hasCode, KubecredError, toKubecredError } from '../../core/error.js';
import type { Stage } from '../exchange.js';
import type { Grant, GrantHolder } from '../grants.js';
import { statusOf } from '../refusal.js';

export interface ExplainOptions {
  /** Gets a failure in full where the caller gets only its summary. */
  readonly onProblem: (error: KubecredError) => void;
  /** What to do when a login needs a person, and it has no terminal while the gateway serves. */
  readonly terminalFix: (grant: Grant) => string;
}

/** A limited program learns what failed, but gets no evidence, such as a plugin's output, and no place in the kubeconfig. */
export function summarize({ code, message }: KubecredError): KubecredError {
  const summary = code.startsWith('exec-') ? 'the exec plugin failed to log in' : message;
  return new KubecredError(code, summary, {
    fix: 'This is fixed outside the limited program. See the output of "kubecred run", or the log of "kubecred agent".',
  });
}

/** Words a failure for its caller. What is kept from a limited one is reported once, until a request succeeds. */
export function createExplainStage({ onProblem, terminalFix }: ExplainOptions): Stage {
  const reported = new WeakMap<GrantHolder, string>();
  return async (exchange, next) => {
    const { grant, signal } = exchange;
    try {
      const reply = await next(exchange);
      reported.delete(grant.holder);
      return reply;
    } catch (thrown) {
      const needsPerson = hasCode(thrown, 'exec-needs-terminal', 'agent-login-waiting');
      const error = needsPerson ? amend(thrown, { fix: terminalFix(grant) }) : toKubecredError(thrown);
      if (!grant.holder.policy || statusOf(error) < 500) throw error;
      // The caller has disconnected, or the gateway is closing.
      const isQuiet = signal.aborted || error.code === 'connection-closed';
      if (!isQuiet && reported.get(grant.holder) !== error.message) onProblem(error);
      reported.set(grant.holder, error.message);
      throw summarize(error);
    }
  };
}

// What `agent env` can take away from a shell or an app.
import * as v from 'valibot';
import { shellCommand } from '../../core/shell-command.js';
import { describePolicy, policySchema } from '../policy/policy.js';

export const limitsSchema = v.object({
  policy: v.optional(policySchema),
  /** The only contexts that it gets. */
  contexts: v.optional(v.array(v.string())),
});

export type Limits = v.InferOutput<typeof limitsSchema>;

/** Only the limits, in the form in which they are stored, so that equal ones compare as equal. */
export function limitsOf({ policy, contexts }: Limits): Limits {
  return JSON.parse(JSON.stringify({ policy, contexts }));
}

export function isLimited({ policy, contexts }: Limits): boolean {
  return policy !== undefined || contexts !== undefined;
}

/** A flag replaces its earlier value, and the rest stays. `--read-only`, `--rules` and `--ask` count as one, since they add up. */
export function keepLimits(earlier: Limits, given: Limits): Limits {
  const { readOnly, rules, ask } = given.policy ?? {};
  const rights = readOnly || rules || ask ? { readOnly, rules, ask } : {};
  const policy = (earlier.policy ?? given.policy) && { ...earlier.policy, ...given.policy, ...rights };
  return { policy, contexts: given.contexts ?? earlier.contexts };
}

/** The flags that give these limits. */
export function describeLimits({ policy = {}, contexts = [] }: Limits): string {
  return [describePolicy(policy), shellCommand(...contexts.flatMap((name) => ['--context', name]))]
    .filter(Boolean)
    .join(' ');
}

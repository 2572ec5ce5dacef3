import { printable, quote, unsetVariables } from '../../core/text.js';
import { awsProfile, type Call, inheritedAwsKeys } from '../../credentials/exec/call.js';
import { adviceFor } from '../../credentials/exec/known-plugins.js';
import { selectsIdentity } from '../../credentials/variables.js';
import type { CheckState } from '../check.js';
import type { Explanation } from '../evidence/explanation.js';

/** A variable with its value, if that is the name of something and no secret. */
export function describeVariable(name: string, value: string): string {
  const isPublic =
    /(?:PROFILE|REGION|_ACCOUNT|_PROJECT|CONFIG_NAME|_METHOD|_OUTPUT|PATH|_FILE)$|^(?:HOME|LD_\w+|DYLD_\w+|NODE_OPTIONS|BASH_ENV)$/;
  return isPublic.test(name) ? `${name}=${quote(value)}` : name;
}

/** The variables of this shell that change who a known plugin logs in as. */
export function describeVariables(call: Call | undefined): string[] {
  if (!call) return [];
  const { spec, host, inherits } = call;
  const { variables } = adviceFor(spec, host) ?? {};
  const set = Object.entries(host.env)
    .filter(([name]) => variables?.test(name) && selectsIdentity(name) && inherits(name))
    .map(([name, value = '']) => describeVariable(name, value));
  return set.length > 0 ? [`From this shell it gets ${set.sort().join(', ')}, which can change who it logs in as`] : [];
}

/** The cause, if an AWS plugin signs with keys from the shell although a profile is named. */
export function overriddenProfile({ method, host }: CheckState): Explanation | undefined {
  const call = method.call?.();
  const keys = call ? inheritedAwsKeys(call) : [];
  const profile = call && awsProfile(call);
  if (!profile || !keys.includes('AWS_ACCESS_KEY_ID')) return undefined;
  return {
    cause: `the AWS keys in this shell override the profile ${quote(profile)}`,
    evidence: [
      'AWS_ACCESS_KEY_ID wins over AWS_PROFILE, also when the kubeconfig sets that. Only --profile wins over the keys',
    ],
    fix: `${call.program === 'aws' ? `Put --profile ${printable(profile)} in exec.args, or remove` : 'Remove'} the keys:\n  ${unsetVariables(host, ...keys)}`,
  };
}

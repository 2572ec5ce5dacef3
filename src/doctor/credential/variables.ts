import { unsetVariables } from '../../core/shell-command.js';
import { printable, quote } from '../../core/text.js';
import { awsProfile, inheritedAwsKeys } from '../../credentials/plugins.js';
import { isHomeVariable } from '../../credentials/accounts.js';
import type { CheckState } from '../check.js';
import { pluginCall } from '../evidence/call.js';
import type { Explanation } from '../evidence/explanation.js';

/** A variable with its value, if that is the name of something and no secret. */
export function describeVariable(name: string, value: string): string {
  const isPublic =
    /(?:PROFILE|REGION|_ACCOUNT|_PROJECT|CONFIG_NAME|_METHOD|_OUTPUT|PATH|_FILE)$|^(?:HOME|LD_\w+|DYLD_\w+|NODE_OPTIONS|BASH_ENV)$/;
  return isPublic.test(name) ? `${name}=${quote(value)}` : name;
}

/** The variables of this shell that change who a known plugin logs in as. */
export function describeVariables(state: Pick<CheckState, 'method' | 'host'>): string[] {
  const { variables } = state.method.facts();
  const call = pluginCall(state);
  if (!call || typeof variables !== 'function') return [];
  const set = Object.entries(state.host.env)
    .filter(([name]) => variables(name) && !isHomeVariable(name) && call.inherits(name))
    .map(([name, value = '']) => describeVariable(name, value));
  return set.length > 0 ? [`From this shell it gets ${set.sort().join(', ')}, which can change who it logs in as`] : [];
}

/** The cause, if an AWS plugin signs with keys from the shell although a profile is named. */
export function overriddenProfile({ method, host }: CheckState): Explanation | undefined {
  const call = pluginCall({ method, host });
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

import { commandFor } from '../../core/shell-command.js';
import { quote } from '../../core/text.js';
import { awsProfile, inheritedAwsKeys, withFlag } from '../../credentials/plugins.js';
import { findOtherAccounts } from '../evidence/accounts.js';
import { pluginCall } from '../evidence/call.js';
import type { Explanation } from '../evidence/explanation.js';
import { eksFlagsOf } from '../evidence/provider.js';
import type { Refusal } from './refusal.js';

const SUMMARY = 'the server refuses this EKS token, which has not expired';

export function refusedEksToken({ state, token, provider }: Refusal): Explanation | undefined {
  if (token?.facts.kind !== 'eks') return undefined;
  const { host } = state;
  const [call, accounts] = [pluginCall(state), findOtherAccounts(state)];
  const { cluster: signedFor, role } = eksFlagsOf(call);
  const cluster = provider?.cluster ?? signedFor;
  if (signedFor && provider?.refresh && cluster && (signedFor !== cluster || signedFor.startsWith('arn:'))) {
    const name = cluster.replace(/^arn:.*\//, '');
    return {
      summary: `the server refuses the token, which is signed for the cluster ${quote(signedFor)}`,
      evidence: [
        `The kubeconfig's entry is for the cluster ${quote(name)}, and a token is valid only for the plain name`,
      ],
      fix: `Write ${quote(name)} as the cluster's name in exec.args.`,
    };
  }
  const profile = call && withFlag('--profile', awsProfile(call));
  const scope = [withFlag('--region', provider?.region), profile].flatMap((flag) => flag ?? []);
  const aws = (...words: readonly string[]): string => `  ${commandFor(host, 'aws', ...words, ...scope)}`;
  const name = cluster ?? 'CLUSTER';
  const signer = role
    ? `The token is for the role ${role}`
    : call && inheritedAwsKeys(call).length > 0
      ? 'The token is signed with the keys in this shell'
      : call &&
        `The token is signed with ${profile ? `the profile ${quote(awsProfile(call) ?? '')}` : 'the default AWS credentials'}`;
  return {
    summary: SUMMARY,
    evidence: [
      ...(signer ? [signer] : []),
      ...(accounts ? [accounts.evidence] : []),
      'Most likely that IAM identity has no access entry in this cluster, and is not in its aws-auth ConfigMap',
      'The plugin signs without asking AWS, so expired or deleted keys also show only as this refusal',
    ],
    fix: [
      ...(accounts ? [accounts.fix] : []),
      'See which list the cluster uses, and who is on it:',
      aws('eks', 'describe-cluster', `--name=${name}`, '--query=cluster.accessConfig.authenticationMode'),
      aws('eks', 'list-access-entries', `--cluster-name=${name}`),
      'In the mode CONFIG_MAP there are no access entries. Someone who has access, such as the creator of the cluster, adds you to aws-auth, with no path in the ARN of a role:',
      '  kubectl edit configmap aws-auth --namespace=kube-system',
    ].join('\n'),
    isGuess: true,
    decision: `To decide, see whether your keys work and whose they are:\n${aws('sts', 'get-caller-identity')}`,
  };
}

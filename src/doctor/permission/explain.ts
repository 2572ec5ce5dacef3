// A right is often missing because the caller is not who they think, or is not where their rights are. Granting the
// right is the fix only when the evidence shows neither.
import { KubecredError } from '../../core/error.js';
import { isFile } from '../../core/files.js';
import { pathsOf } from '../../core/host.js';
import { commandFor, quote, usesPowerShell } from '../../core/text.js';
import { canI } from '../../kube/reviews.js';
import { homeOf } from '../../kubeconfig/locate.js';
import { pluginCall } from '../evidence/call.js';
import type { CheckState, ContextFacts } from '../check.js';
import { describeVariables, overriddenProfile } from '../credential/variables.js';
import { setNamespace } from '../evidence/commands.js';
import { type Explainer, type Explanation, explain } from '../evidence/explanation.js';
import { boundsOf } from '../evidence/session.js';
import { attempt, type Result } from '../result.js';
import { grantCommands } from './binding.js';
import type { Right } from './right.js';

export type PermissionState = CheckState<ContextFacts | 'session'>;

export interface Denial {
  readonly error: KubecredError;
  readonly state: PermissionState;
  readonly right: Right;
  /** Absent for a right across the cluster. */
  readonly namespace?: string;
  /** The authorizer's. */
  readonly reason?: string;
}

function grant({ state: { host, username = 'USER' }, right, namespace }: Denial): string {
  return grantCommands(host, username, right, namespace);
}

function nodeIdentity({ state: { username, target, method } }: Denial): Explanation | undefined {
  if (!username?.startsWith('system:node:') || target.auth.impersonation) return undefined;
  return {
    cause: 'that is the identity of a node',
    fix: method.facts().stanza
      ? "The plugin found only this machine's own cloud role. Give it your credentials or your profile, or give the pod a role of its own. Do not grant more to a node."
      : "This is a kubelet's kubeconfig. Use that of a user or an administrator. Do not grant more to a node.",
  };
}

async function ownNamespace({ state, right, namespace }: Denial): Promise<Explanation | undefined> {
  const own = /^system:serviceaccount:([^:]+):/.exec(state.username ?? '')?.[1];
  if (!own || !namespace || own === namespace) return undefined;
  const answer = await attempt(() => canI(state.session, { ...right, namespace: own }, boundsOf(state)));
  if (answer instanceof KubecredError || !answer.allowed) return undefined;
  return {
    cause: `it has that right in its own namespace ${quote(own)}`,
    fix: `If you mean that namespace:\n${setNamespace(state, own)}\nOtherwise an administrator has to bind the account to a role in ${quote(namespace)} too.`,
  };
}

function missingRole(denial: Denial): Explanation | undefined {
  const [, kind, name] =
    /\b(clusterrole|role)\.rbac\.authorization\.k8s\.io "([^"]+)" not found/.exec(denial.reason ?? '') ?? [];
  if (!name) return undefined;
  return {
    cause: `a binding names the ${kind} ${quote(name)}, which does not exist`,
    fix: `Have an administrator create it, or recreate the binding with the right name and kind. Or they can grant this one right:\n${grant(denial)}`,
  };
}

function defaultAccount(denial: Denial): Explanation | undefined {
  const { username, config, target } = denial.state;
  if (!config.pod || target.auth.tokenFile !== config.pod.tokenFile) return undefined;
  if (!username?.endsWith(':default'))
    return { fix: `This is the pod's service account. An administrator can grant it this right:\n${grant(denial)}` };
  return {
    cause: 'this pod runs as the default service account of its namespace',
    evidence: ['No kubeconfig names a cluster or a user, so the account of the pod is used'],
    fix: 'Set serviceAccountName in the pod to an account that has the right. If a kubeconfig was meant to be used, name it in KUBECONFIG. A right of the default account would go to every pod in the namespace.',
  };
}

function cachedGoogleAccount(denial: Denial): Explanation | undefined {
  const { method, host, selection } = denial.state;
  if (pluginCall({ method, host })?.program !== 'gke-gcloud-auth-plugin') return undefined;
  const paths = pathsOf(host);
  const folders = [selection.user && paths.dirname(selection.user.file), paths.join(homeOf(host) ?? host.cwd, '.kube')];
  const cache = folders.map((folder) => paths.join(folder ?? host.cwd, 'gke_gcloud_auth_plugin_cache')).find(isFile);
  if (!cache) return undefined;
  return {
    evidence: ['The plugin keeps its token for up to an hour, also after gcloud changes to another account'],
    fix: `If that is not the account that you chose, remove the cache:\n  ${commandFor(host, usesPowerShell(host) ? 'Remove-Item' : 'rm', cache)}\nOtherwise an administrator has to grant the right, with RBAC or an IAM role such as roles/container.developer.`,
    isGuess: true,
  };
}

const EXPLANATIONS: readonly Explainer<Denial>[] = [
  ({ state }) => overriddenProfile(state),
  nodeIdentity,
  ownNamespace,
  missingRole,
  defaultAccount,
  cachedGoogleAccount,
  (denial) => ({
    evidence: describeVariables(denial.state),
    fix: `${denial.error.fix}\n${grant(denial)}`,
  }),
];

export function explainDenial(denial: Denial): Promise<Result> {
  return explain(EXPLANATIONS, denial);
}

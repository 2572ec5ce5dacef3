// A right is often missing because the caller is not who they think, or is not where their rights are. Granting the
// right is the fix only when the evidence shows neither.
import { KubecredError } from '../../core/error.js';
import { isFile } from '../../core/files.js';
import { pathsOf } from '../../core/host.js';
import { commandFor, usesPowerShell } from '../../core/shell-command.js';
import { listNames, quote } from '../../core/text.js';
import { canI } from '../../kube/reviews.js';
import { homeOf } from '../../kubeconfig/locate.js';
import { parseJwt } from '../../pki/jwt.js';
import type { SessionState } from '../check.js';
import { readToken } from '../credential/token.js';
import { describeVariables, overriddenProfile } from '../credential/variables.js';
import { findOtherAccounts } from '../evidence/accounts.js';
import { pluginCall } from '../evidence/call.js';
import { setNamespace } from '../evidence/commands.js';
import type { Explainer, Explanation } from '../evidence/explanation.js';
import { explain } from '../evidence/explain.js';
import { boundsOf } from '../evidence/session.js';
import { parseServiceAccountUser } from '../../kube/names.js';
import { attempt, type Result } from '../result.js';
import { grantAll, type NeededRight } from './binding.js';
import { listHeld } from './held.js';

export interface Denial extends NeededRight {
  readonly error: KubecredError;
  readonly state: SessionState;
  /** What else the same fix has to grant. */
  readonly others?: readonly NeededRight[];
  /** The authorizer's. */
  readonly reason?: string;
}

interface DenialEvidence extends Denial {
  /** The identity has nothing there but what everyone has. */
  readonly holdsNothing: boolean;
}

const LIST_BINDINGS = 'kubectl get clusterrolebindings,rolebindings --all-namespaces --output=wide';

function grant(denial: Denial): string {
  const { host, username = 'USER' } = denial.state;
  return grantAll(host, username, [denial, ...(denial.others ?? [])]);
}

async function isAllowed({ state, right }: Denial, namespace: string): Promise<boolean> {
  const answer = await attempt(() => canI(state.session, { ...right, namespace }, boundsOf(state)));
  return !(answer instanceof KubecredError) && answer.allowed;
}

function componentIdentity({ state: { username = '', target } }: Denial): Explanation | undefined {
  if (
    !/^system:(?:kube-(?:controller-manager|scheduler|proxy)$|bootstrap:)/.test(username) ||
    target.auth.impersonation
  )
    return undefined;
  return {
    cause: `that is the identity of ${username.includes('bootstrap') ? 'a joining node' : 'a part of Kubernetes'}`,
    fix: 'Use the kubeconfig of a user or an administrator, such as admin.conf. Do not grant more to this identity.',
  };
}

/** Since 1.29, admin.conf has its rights from a binding that kubeadm makes late in `kubeadm init`. */
function unboundAdministrators({ state: { groups } }: Denial): Explanation | undefined {
  const group = 'kubeadm:cluster-admins';
  if (!groups?.includes(group)) return undefined;
  return {
    cause: `its group ${group} is not bound to cluster-admin`,
    evidence: ['kubeadm init makes that binding only once the API server is up, and super-admin.conf needs none'],
    fix: `While kubeadm init runs, use /etc/kubernetes/super-admin.conf. After it, make the binding as root on the first control plane node:\n  kubectl --kubeconfig=/etc/kubernetes/super-admin.conf create clusterrolebinding ${group} --clusterrole=cluster-admin --group=${group}`,
  };
}

async function oneNamespaceOnly(denial: Denial): Promise<Explanation | undefined> {
  const own = denial.state.target.namespace;
  if (denial.namespace || denial.right.resource.startsWith('/') || !(await isAllowed(denial, own))) return undefined;
  return {
    cause: `it has that right in the namespace ${quote(own)}, but not across the cluster`,
    evidence: ['A RoleBinding gives rights in its own namespace only, even one to a ClusterRole'],
    fix: `Ask for that namespace alone, if the resource has namespaces. Otherwise an administrator can grant it across the cluster:\n${grant(denial)}`,
  };
}

/** Rights are usually bound to groups, which an issuer leaves out unless they are asked for. */
function missingGroups(denial: DenialEvidence): Explanation | undefined {
  const { state, holdsNothing } = denial;
  const token = state.credential?.token?.reveal() ?? '';
  const hasGroups = state.groups?.some((group) => group !== 'system:authenticated');
  if (!holdsNothing || hasGroups || readToken(token).kind !== 'jwt') return undefined;
  const claims = parseJwt(token) ?? {};
  const claim = Object.keys(claims).find((name) => /groups|roles/.test(name));
  const call = pluginCall(state);
  const lacksScope = call?.flag('--oidc-issuer-url') && !call.args.some((arg) => /groups/.test(arg));
  const [cause, remedy] = claim
    ? [
        `the server does not read the token's ${claim} claim`,
        `have the API server's --oidc-groups-claim set to ${quote(claim)}`,
      ]
    : '_claim_names' in claims
      ? [
          'you are in too many groups for the token to list them',
          'have the issuer list only the groups that are assigned to this application',
        ]
      : lacksScope
        ? [
            'the token has no groups claim, since the scope groups is missing',
            'add --oidc-extra-scope=groups to exec.args, and log in again',
          ]
        : [
            'the token has no groups claim',
            'ask for the scope groups, or have the issuer add that claim, and log in again',
          ];
  return {
    cause,
    evidence: ['The server puts you in no group but system:authenticated'],
    fix: `If your rights are bound to a group, ${remedy}. If they are bound to you, the binding must spell your name as here. Otherwise an administrator can grant them:\n${grant(denial)}`,
    isGuess: true,
    decision: `To decide, an administrator can see who is bound:\n  ${LIST_BINDINGS}`,
  };
}

function adviseGrant(denial: Denial, holdsNothing: boolean): string {
  const account = parseServiceAccountUser(denial.state.username);
  const advice = `${denial.error.fix}\n${grant(denial)}`;
  if (!holdsNothing && (!account || denial.namespace)) return advice;
  const subject = account
    ? `check that its subject has the name ${quote(account.name)} and the namespace ${quote(account.namespace)}`
    : 'check that its subject is spelled as here, with any prefix';
  return `${advice}\nIf a binding should give it already, ${subject}. "${LIST_BINDINGS}" shows the subjects.`;
}

/** No cause shows, so the right is simply missing. What might have been meant is named, and not claimed. */
function missingRight(denial: DenialEvidence): Explanation {
  const { state, holdsNothing } = denial;
  const groups = (state.groups ?? []).filter((group) => !group.startsWith('system:'));
  const accounts = findOtherAccounts(state);
  return {
    evidence: [
      ...(groups.length > 0 ? [`Your groups: ${listNames(groups, 20)}`] : []),
      ...describeVariables(state),
      ...(accounts ? [accounts.evidence] : []),
    ],
    fix: [adviseGrant(denial, holdsNothing), ...(accounts ? [accounts.fix] : [])].join('\n'),
  };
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

async function ownNamespace(denial: Denial): Promise<Explanation | undefined> {
  const { state, namespace } = denial;
  const own = parseServiceAccountUser(state.username)?.namespace;
  if (!own || !namespace || own === namespace || !(await isAllowed(denial, own))) return undefined;
  return {
    cause: `it has that right in its own namespace ${quote(own)}`,
    fix: `If you mean that namespace:\n${setNamespace(state, own)}\nOtherwise an administrator has to bind the account to a role in ${quote(namespace)} too${state.command ? `:\n${grant(denial)}` : '.'}`,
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
  if (!config.pod || target.auth.tokenFile !== config.pod.tokenFile || !username?.endsWith(':default'))
    return undefined;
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
    fix: `If that is not the account that you chose, remove the cache:\n  ${commandFor(host, usesPowerShell(host) ? 'Remove-Item' : 'rm', cache)}\nOtherwise an administrator has to grant the right, with RBAC or an IAM role such as roles/container.developer:\n${grant(denial)}`,
    isGuess: true,
  };
}

const EXPLANATIONS: readonly Explainer<DenialEvidence>[] = [
  ({ state }) => overriddenProfile(state),
  nodeIdentity,
  componentIdentity,
  unboundAdministrators,
  ownNamespace,
  oneNamespaceOnly,
  missingRole,
  defaultAccount,
  missingGroups,
  cachedGoogleAccount,
  missingRight,
];

/** For an identity that a command has impersonated. The caller's own login and rights say nothing about it. */
export function explainImpersonatedDenial(denial: Denial): Promise<Result> {
  return explain([missingRole, (): Explanation => ({ fix: adviseGrant(denial, false) })], denial);
}

export async function explainDenial(denial: Denial): Promise<Result> {
  const { state, namespace = state.target.namespace } = denial;
  const held = await attempt(() => listHeld(state, namespace));
  return explain(EXPLANATIONS, { ...denial, holdsNothing: Array.isArray(held) && held.length === 0 });
}

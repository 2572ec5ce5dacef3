import type { X509Certificate } from 'node:crypto';
import { commandFor } from '../../core/shell-command.js';
import { printable } from '../../core/text.js';
import { adviseReissue } from '../../kube/issued-mark.js';
import { serviceAccountUser } from '../../kube/manifests.js';
import type { CheckState } from '../check.js';
import { holderOf } from '../../pki/certificates.js';
import { adviseAdministratorRenewal, isAdministrator } from '../../pki/distributions.js';
import { providerOf } from '../evidence/provider.js';
import { readToken } from './token.js';

const RANCHER_TOKEN = /^(?:ext\/)?(?:kubeconfig|token)-[\w.-]+:/;

/** Tokens that people paste, known by how they start. The command is used when the kubeconfig shows no better one. */
const VENDORS: readonly (readonly [start: RegExp, advice: string, command?: string])[] = [
  [
    /^k8s-aws-v1\./,
    'An EKS token lasts 15 minutes. Have the AWS CLI fetch one each time',
    'aws eks update-kubeconfig --name CLUSTER',
  ],
  [
    /^ya29\./,
    'A Google token lasts an hour. Have gcloud fetch one each time',
    'gcloud container clusters get-credentials CLUSTER',
  ],
  [/^sha256~/, 'An OpenShift token lasts a day by default. Log in again', 'oc login --web'],
  [
    /^do[op]_v1_/,
    'A DigitalOcean token for a cluster lasts a week by default. Have doctl write the entry again',
    'doctl kubernetes cluster kubeconfig save CLUSTER',
  ],
  [RANCHER_TOKEN, 'A Rancher token lasts 30 days by default. Download the kubeconfig again from Rancher.'],
  [
    /^[a-z\d]{6}\.[a-z\d]{16}$/,
    "This is a bootstrap token, which lasts a day by default and is only for joining nodes. Use a user's credential.",
  ],
  [
    /^K10[\da-f]{64}::/,
    "This is the token with which nodes join k3s or RKE2, and not a login. Use the server's own kubeconfig.",
  ],
];

export function adviseOnCertificate(certificate: X509Certificate, state: CheckState): string {
  const { user: name = 'NAME', groups } = holderOf(certificate);
  // The cluster's signer refuses this one group.
  const flags = groups.filter((group) => group !== 'system:masters').map((group) => `--group=${group}`);
  const issued = adviseReissue(
    state.config,
    state.target,
    { subject: name, args: ['user', name, ...flags] },
    state.host,
  );
  if (issued) return issued;
  const command = commandFor(state.host, 'kubecred', 'issue', 'user', name, ...flags);
  const general = `Get a fresh kubeconfig from where this one came. An administrator can make one:\n  ${command}`;
  const provider = providerOf(state);
  const known =
    provider?.refresh && /^(?:AKS|kOps)$/.test(provider.name)
      ? `With ${provider.name}:\n${provider.refresh}`
      : adviseAdministratorRenewal(certificate);
  // A distribution's own kubeconfig may do anything, which is no replacement for a narrower one.
  const advice =
    known && isAdministrator(groups)
      ? known
      : `${general}${known ? `\nIf this is the kubeconfig that the cluster made for its administrator, renew it instead. ${known}` : ''}`;
  return (!state.target.auth.certificate && state.method.advise()?.fix) || advice;
}

export function isRancherToken(token: string): boolean {
  return RANCHER_TOKEN.test(token);
}

/** Whose token it is, and how long such a token lasts. */
export function describeVendor(token: string): string | undefined {
  const advice = VENDORS.find(([start]) => start.test(token))?.[1];
  return advice && `Its form shows what it is. ${advice.split('. ')[0]}`;
}

function fromVendor(token: string, state: CheckState): string | undefined {
  const [, advice, command] = VENDORS.find(([start]) => start.test(token)) ?? [];
  if (!command) return advice;
  const refresh = providerOf(state)?.refresh;
  const isSameTool = refresh?.trim().split(' ')[0] === command.split(' ')[0];
  return `${advice}:\n${isSameTool ? refresh : `  ${command}`}`;
}

export function adviseOnToken(token: string, state: CheckState): string {
  const { account } = readToken(token);
  const { tokenFile } = state.target.auth;
  const where = tokenFile ? `in ${printable(tokenFile)}` : 'in its place';
  const known = state.method.advise()?.fix ?? fromVendor(token, state);
  if (known || !account) return known ?? `Get a new token from where this one came, and write it ${where}.`;
  const { name, namespace, boundTo } = account;
  if (tokenFile === state.config.pod?.tokenFile && tokenFile) {
    return 'The kubelet writes and renews this token. Check that the kubelet is running, or delete this pod so that it is recreated.';
  }
  const args = ['serviceaccount', name, `--namespace=${namespace}`];
  const issued = adviseReissue(
    state.config,
    state.target,
    { subject: serviceAccountUser(namespace, name), args },
    state.host,
  );
  if (issued) return issued;
  // A replacement has to be revocable too.
  const mint = boundTo?.startsWith('secret ')
    ? ['kubecred', 'issue', ...args]
    : ['kubectl', 'create', 'token', ...args.slice(1)];
  return `Have someone with access make a new token, and write it ${where}:\n  ${commandFor(state.host, ...mint)}`;
}

import type { X509Certificate } from 'node:crypto';
import { printable, shellCommand } from '../../core/text.js';
import { resolveMethod } from '../../credentials/methods.js';
import type { CheckState } from '../check.js';
import { readToken } from './token.js';

/** Distributions are known by the name of the authority that they make. */
const DISTRIBUTIONS: readonly (readonly [issuer: RegExp, advice: string])[] = [
  [
    /^CN=k3s-client-ca/,
    'k3s renews it at a restart. On the server, restart it and copy its kubeconfig again:\n  sudo systemctl restart k3s\n  sudo cat /etc/rancher/k3s/k3s.yaml',
  ],
  [
    /^CN=rke2-client-ca/,
    'RKE2 renews it at a restart. On the server, restart it and copy its kubeconfig again:\n  sudo systemctl restart rke2-server\n  sudo cat /etc/rancher/rke2/rke2.yaml',
  ],
  [/^CN=minikubeCA$/, 'minikube renews it when it starts:\n  minikube start'],
  [/^CN=10\.152\.183\.1$/, 'Have MicroK8s write the kubeconfig again:\n  microk8s config'],
  [/^CN=kubernetes-ca$/, 'With k0s, on a controller:\n  sudo k0s kubeconfig admin'],
  [/^O=kubernetes$/, 'With Talos:\n  talosctl kubeconfig'],
  [/^CN=ca$/, 'With AKS:\n  az aks get-credentials --resource-group GROUP --name CLUSTER --overwrite-existing'],
  [
    /^CN=kubernetes$/,
    'With kubeadm, renew it on a control plane node, and copy that file again:\n  sudo kubeadm certs renew admin.conf\n  sudo cat /etc/kubernetes/admin.conf',
  ],
];

/** Tokens that people paste, known by how they start. */
const VENDORS: readonly (readonly [start: RegExp, advice: string])[] = [
  [
    /^k8s-aws-v1\./,
    'An EKS token lasts 15 minutes. Have the AWS CLI fetch one each time:\n  aws eks update-kubeconfig --name CLUSTER',
  ],
  [
    /^ya29\./,
    'A Google token lasts an hour. Have gcloud fetch one each time:\n  gcloud container clusters get-credentials CLUSTER',
  ],
  [/^sha256~/, 'An OpenShift token lasts a day by default. Log in again:\n  oc login --web'],
  [/^do[op]_v1_/, 'Have doctl write the entry again:\n  doctl kubernetes cluster kubeconfig save CLUSTER'],
  [
    /^(?:kubeconfig|token)-[\w-]+:/,
    'A Rancher token lasts 30 days by default. Download the kubeconfig again from Rancher.',
  ],
];

function throughLogin({ target, host }: CheckState): string | undefined {
  return resolveMethod(target, host).advise()?.fix;
}

export function renewCertificate(certificate: X509Certificate, state: CheckState): string {
  const { CN = 'NAME', O = [] } = certificate.toLegacyObject().subject ?? {};
  const groups = [O].flat();
  // The cluster's signer refuses this one group.
  const flags = groups.filter((group) => group !== 'system:masters').map((group) => `--group=${group}`);
  const command = shellCommand('kubecred', 'issue', 'user', [CN].flat().at(-1) ?? '', ...flags);
  const general = `Get a fresh kubeconfig from where this one came. An administrator can make one:\n  ${command}`;
  const known = DISTRIBUTIONS.find(([issuer]) => issuer.test(certificate.issuer ?? ''))?.[1];
  // A distribution's own kubeconfig may do anything, which is no replacement for a narrower one.
  const isAdministrator = groups.some((group) => /^(?:system:masters|kubeadm:cluster-admins)$/.test(group));
  const advice =
    known && isAdministrator
      ? known
      : `${general}${known ? `\nIf this is the kubeconfig that the cluster made for its administrator, renew it instead. ${known}` : ''}`;
  return (!state.target.auth.certificate && throughLogin(state)) || advice;
}

export function renewToken(token: string, state: CheckState): string {
  const { account } = readToken(token);
  const { tokenFile } = state.target.auth;
  const mint = account && shellCommand('kubectl', 'create', 'token', account.name, `--namespace=${account.namespace}`);
  const where = tokenFile ? `in ${printable(tokenFile)}` : 'in its place';
  return (
    throughLogin(state) ??
    VENDORS.find(([start]) => start.test(token))?.[1] ??
    (mint
      ? `Have someone with access make a new token, and write it ${where}:\n  ${mint}`
      : `Get a new token from where this one came, and write it ${where}.`)
  );
}

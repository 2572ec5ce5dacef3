// How each distribution of Kubernetes replaces its own certificates. It is known by the name of the CA that it makes.
import type { X509Certificate } from 'node:crypto';
import { formatName } from './certificates.js';

const ADMINISTRATORS: readonly (readonly [issuer: RegExp, advice: string])[] = [
  [
    /^CN=k3s-client-ca/,
    'k3s renews it at a restart. As root on the server, restart it and copy its kubeconfig again:\n  systemctl restart k3s\n  cat /etc/rancher/k3s/k3s.yaml',
  ],
  [
    /^CN=rke2-client-ca/,
    'RKE2 renews it at a restart. As root on the server, restart it and copy its kubeconfig again:\n  systemctl restart rke2-server\n  cat /etc/rancher/rke2/rke2.yaml',
  ],
  [/^CN=minikubeCA$/, 'minikube renews it when it starts:\n  minikube start'],
  [/^CN=10\.152\.183\.1$/, 'Have MicroK8s write the kubeconfig again:\n  microk8s config'],
  [/^CN=kubernetes-ca$/, 'With k0s, as root on a controller:\n  k0s kubeconfig admin'],
  [/^O=kubernetes$/, 'With Talos:\n  talosctl kubeconfig'],
  [/^CN=ca$/, 'With AKS:\n  az aks get-credentials --resource-group GROUP --name CLUSTER --overwrite-existing'],
  [
    /^CN=kubernetes$/,
    'With kubeadm, renew it as root on a control plane node, and copy that file again:\n  kubeadm certs renew admin.conf\n  cat /etc/kubernetes/admin.conf',
  ],
];

/** How to get the administrator's kubeconfig again from the distribution that signed, in the form of a fix. */
export function adviseAdministratorRenewal({ issuer }: X509Certificate): string | undefined {
  return ADMINISTRATORS.find(([pattern]) => pattern.test(issuer ?? ''))?.[1];
}

/** Whether these groups are those of the kubeconfig that a distribution makes for its administrator. */
export function isAdministrator(groups: readonly string[]): boolean {
  return groups.some((group) => group === 'system:masters' || group === 'kubeadm:cluster-admins');
}

/** How to replace an API server's own certificate, in the form of a fix. */
export function adviseServerRenewal(certificate: X509Certificate): string {
  // Node gives no issuer for an empty name.
  const issuer = certificate.issuer ?? '';
  const service = { k3s: 'k3s', rke2: 'rke2-server' }[/^CN=(k3s|rke2)-/.exec(issuer)?.[1] ?? ''];
  if (service) return `A restart renews it. As root on each server:\n  systemctl restart ${service}`;
  if (issuer === 'CN=minikubeCA') return 'minikube renews it when it starts:\n  minikube start';
  if (issuer === 'CN=10.152.183.1') return 'As root on the MicroK8s node:\n  microk8s refresh-certs --cert server.crt';
  return issuer === 'CN=kubernetes'
    ? 'With kubeadm, renew it as root on each control plane node, and restart the API server:\n  kubeadm certs renew all'
    : `Have whoever runs this server get a new certificate from ${formatName(issuer)}.`;
}

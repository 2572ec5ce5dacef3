import { X509Certificate } from 'node:crypto';
import { parse } from 'yaml';
import { type Cluster, certificateUser, kubeconfigText } from '../../lab/index.js';
import { planBinding } from '../../src/kube/manifests.js';
import { signCertificate } from '../../src/pki/create.js';
import { desk, read, words } from '../issue/support.js';

export const MINUTE = 60_000;
export const DAY = 86_400_000;
export const KUBEADM = { commonName: 'kubernetes-admin', organizations: ['kubeadm:cluster-admins'] };
export const K3S = { commonName: 'system:admin', organizations: ['system:masters'] };
export const IN_FILES = { 'client-certificate': 'pki/me.crt', 'client-key': 'pki/me.key' };

export const KUBEADM_BINDING = planBinding(
  { name: 'kubeadm:cluster-admins' },
  { kind: 'ClusterRole', name: 'cluster-admin' },
  [{ kind: 'Group', name: 'kubeadm:cluster-admins' }],
);

/** A certificate of `life` milliseconds, of which `left` remain. */
export function aged(ca, subject, left = 3 * DAY, life = 30 * DAY) {
  const validity = { notBefore: new Date(Date.now() + left - life), notAfter: new Date(Date.now() + left) };
  return signCertificate(ca, { ...subject, ...validity, usage: 'client' });
}

/** A folder whose kubeconfig, `config`, logs in with the pair: inline, or as `user` says from pki/. */
export async function laptop(cluster: Cluster, pair, user = certificateUser(pair)) {
  const place = await desk(cluster);
  const { scratch } = place;
  await scratch.write('pki/me.crt', pair.cert);
  await scratch.write('pki/me.key', pair.key.reveal());
  await scratch.write('pki/me.pem', pair.cert + pair.key.reveal());
  const file = await scratch.write('config', `# mine\n${kubeconfigText({ cluster: cluster.cluster, user })}`);
  const run = (line: string, env = {}) => scratch.cli(words(line), { env: { KUBECONFIG: file, ...env } });
  const stored = (index = 0) => parse(read(file)).users[index].user;
  const certificate = (index = 0) => {
    const { 'client-certificate': path, 'client-certificate-data': data } = stored(index);
    return new X509Certificate(path ? read(scratch.path(path)) : atob(data));
  };
  return { ...place, file, run, stored, certificate };
}

export const daysLeft = (certificate) => Math.round((Date.parse(certificate.validTo) - Date.now()) / DAY);

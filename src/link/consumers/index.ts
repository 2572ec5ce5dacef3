import { argocd } from './argocd.js';
import { capi } from './capi.js';
import type { ConsumerFormat } from './consumer.js';
import { flux } from './flux.js';
import { kubeconfig, token } from './general.js';
import { istio } from './istio.js';
import { k8ssandra, k8ssandraMounted } from './k8ssandra.js';
import type { ConsumerName } from './names.js';

export const CONSUMERS: Readonly<Record<ConsumerName, ConsumerFormat>> = {
  k8ssandra,
  'k8ssandra-mounted': k8ssandraMounted,
  argocd,
  flux,
  capi,
  istio,
  kubeconfig,
  token,
};

/**
 * A federated token cannot be revoked, so it is short wherever the program reloads cheaply. Half of it must still last
 * longer than the hour for which a remote caches the control plane's signing keys.
 */
export function defaultSeconds(name: ConsumerName, isFederated: boolean): number {
  const { days } = CONSUMERS[name];
  return isFederated && !days ? 3 * 3600 : (days ?? 1) * 86_400;
}

import type { Flags } from '../daemon.js';
import { KUBELET_CLIENT_USER, type NodePki } from './pki.js';

export interface CertificateFiles {
  readonly certFile: string;
  readonly keyFile: string;
}

/** Everything that decides whether the API server can use the kubelet. `undefined` leaves a setting out. */
export interface NodeSettings {
  /** The API server's --kubelet-client-certificate and --kubelet-client-key. */
  readonly clientCertificate: CertificateFiles | undefined;
  /** The API server's --kubelet-certificate-authority. */
  readonly servingCaFile: string | undefined;
  /** The API server's --kubelet-preferred-address-types. */
  readonly addressTypes: string | undefined;
  /** Laid over the API server's other flags. */
  readonly apiServerFlags: Flags;
  /** The user that the lab binds to system:kubelet-api-admin. */
  readonly boundUser: string | undefined;

  readonly anonymous: boolean;
  readonly clientCaFile: string | undefined;
  readonly tokenWebhook: boolean;
  readonly authorization: 'Webhook' | 'AlwaysAllow';
  readonly serving: CertificateFiles | 'self-signed' | 'bootstrap';
  readonly debugHandlers: boolean;
  /** Who the kubelet is to the API server. `none` is no --kubeconfig. */
  readonly kubeletIdentity: 'node' | 'no-reviews' | 'rejected' | 'expired' | 'none';
  readonly kubelet: 'running' | 'stopped' | 'frozen';
  /** Laid over the kubelet's other flags, and over the top level of its configuration file. */
  readonly kubeletFlags: Flags;
  readonly kubeletConfig: Readonly<Record<string, unknown>>;
}

export function healthySettings(pki: NodePki): NodeSettings {
  return {
    clientCertificate: pki.client,
    servingCaFile: pki.ca.certFile,
    addressTypes: 'InternalIP,ExternalIP,Hostname',
    apiServerFlags: {},
    boundUser: KUBELET_CLIENT_USER,
    anonymous: false,
    clientCaFile: pki.ca.certFile,
    tokenWebhook: true,
    authorization: 'Webhook',
    serving: pki.serving,
    debugHandlers: true,
    kubeletIdentity: 'node',
    kubelet: 'running',
    kubeletFlags: {},
    kubeletConfig: {},
  };
}

const FLAGZ = { 'feature-gates': 'ComponentFlagz=true' };

/** What each fault changes in a healthy node. */
export const FAULTS = {
  healthy: () => ({}),
  // A stock NixOS cluster, once combined with no-client-ca.
  'anonymous-caller': () => ({
    clientCertificate: undefined,
    anonymous: true,
    servingCaFile: undefined,
    serving: 'self-signed',
  }),

  // These three are no faults by themselves, and go with others.
  anon: () => ({ anonymous: true }),
  'no-verify': () => ({ servingCaFile: undefined }),
  flagz: () => ({ apiServerFlags: FLAGZ, kubeletFlags: FLAGZ }),

  'no-client-cert': () => ({ clientCertificate: undefined }),
  'no-client-ca': () => ({ clientCaFile: undefined }),
  'wrong-client-ca': (pki) => ({ clientCaFile: pki.otherCa.certFile }),
  'no-rbac': () => ({ boundUser: undefined }),
  'expired-client-cert': (pki) => ({ clientCertificate: pki.clientExpired }),
  'wrong-eku-client-cert': (pki) => ({ clientCertificate: pki.clientForServers }),

  'serving-self-signed': () => ({ serving: 'self-signed' }),
  'serving-no-ip-san': (pki) => ({ serving: pki.servingNoIp }),
  'serving-wrong-ip': (pki) => ({ serving: pki.servingWrongIp }),
  'serving-wrong-ca': (pki) => ({ serving: pki.servingWrongCa }),
  'serving-expired': (pki) => ({ serving: pki.servingExpired }),
  'serving-wrong-eku': (pki) => ({ serving: pki.servingForClients }),
  'serving-csr-pending': () => ({ serving: 'bootstrap' }),

  'kubelet-down': () => ({ kubelet: 'stopped' }),
  'kubelet-frozen': () => ({ kubelet: 'frozen' }),
  // The default address types put Hostname first.
  'hostname-unresolvable': () => ({ addressTypes: undefined }),
  'no-address-type': () => ({ addressTypes: 'ExternalIP' }),

  // Dangerous workarounds, under which everything works.
  'always-allow': () => ({ clientCertificate: undefined, anonymous: true, authorization: 'AlwaysAllow' }),
  'authz-always-allow': () => ({ authorization: 'AlwaysAllow' }),
  'anonymous-bound': () => ({ clientCertificate: undefined, anonymous: true, boundUser: 'system:anonymous' }),

  'kubelet-no-sar': () => ({ kubeletIdentity: 'no-reviews' }),
  'kubelet-cred-rejected': () => ({ kubeletIdentity: 'rejected' }),
  'kubelet-cred-expired': () => ({ kubeletIdentity: 'expired' }),
  // The kubelet exits, since its webhooks need a client.
  'no-kubeconfig': () => ({ kubeletIdentity: 'none' }),
  // The kubelet runs, and drops the pod.
  standalone: () => ({ kubeletIdentity: 'none', authorization: 'AlwaysAllow', tokenWebhook: false }),
  'no-debug-handlers': () => ({ debugHandlers: false }),
} satisfies Record<string, (pki: NodePki) => Partial<NodeSettings>>;

export type FaultName = keyof typeof FAULTS;
export type Fault = FaultName | Partial<NodeSettings>;

/** Lays faults over `settings`, in order. */
export function withFaults(settings: NodeSettings, faults: readonly Fault[], pki: NodePki): NodeSettings {
  const changes = faults.map((fault) => (typeof fault === 'string' ? FAULTS[fault](pki) : fault));
  return Object.assign({ ...settings }, ...changes);
}

/** The API server's share of the settings. */
export function kubeletClientFlags(settings: NodeSettings): Flags {
  return {
    'kubelet-client-certificate': settings.clientCertificate?.certFile,
    'kubelet-client-key': settings.clientCertificate?.keyFile,
    'kubelet-certificate-authority': settings.servingCaFile,
    'kubelet-preferred-address-types': settings.addressTypes,
    ...settings.apiServerFlags,
  };
}

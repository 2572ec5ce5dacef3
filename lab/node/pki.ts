import { type CertificateOptions, createAuthority, signCertificate } from '../../src/pki/create.js';
import type { Site } from '../control-plane.js';
import { type KeyPairFiles, writeKeyPair } from '../identities.js';
import { NODE_ADDRESS, NODE_NAME } from './namespaces.js';

/** The user that the API server is to a kubelet. */
export const KUBELET_CLIENT_USER = 'kube-apiserver-kubelet-client';

type Name =
  | 'ca'
  | 'otherCa'
  | `node${'' | 'Expired'}`
  | `client${'' | 'Expired' | 'ForServers'}`
  | `serving${'' | 'Expired' | 'NoIp' | 'WrongIp' | 'WrongCa' | 'ForClients'}`;

/** The good and the faulty certificates of the hop from the API server to the kubelet. */
export type NodePki = Readonly<Record<Name, KeyPairFiles>>;

export async function createNodePki({ scratch, identities: { ca } }: Site): Promise<NodePki> {
  const otherCa = await writeKeyPair(scratch, 'other-ca', await createAuthority({ commonName: 'lab-other-ca' }));
  const sign = async (file: string, options: CertificateOptions, authority = ca): Promise<KeyPairFiles> =>
    writeKeyPair(scratch, file, await signCertificate(authority, options));
  const expired = { notBefore: new Date('2020-01-01'), notAfter: new Date('2021-01-01') };
  const client = { commonName: KUBELET_CLIENT_USER, usage: 'client' } as const;
  const node = { commonName: `system:node:${NODE_NAME}`, organizations: ['system:nodes'], usage: 'client' } as const;
  const serving = {
    commonName: NODE_NAME,
    usage: 'server',
    dnsNames: [NODE_NAME],
    ipAddresses: [NODE_ADDRESS],
  } as const;
  return {
    ca,
    otherCa,
    node: await sign('node', node),
    nodeExpired: await sign('node-expired', { ...node, ...expired }),
    client: await sign('kubelet-client', client),
    clientExpired: await sign('kubelet-client-expired', { ...client, ...expired }),
    clientForServers: await sign('kubelet-client-for-servers', { ...client, usage: 'server' }),
    serving: await sign('kubelet', serving),
    servingExpired: await sign('kubelet-expired', { ...serving, ...expired }),
    servingNoIp: await sign('kubelet-no-ip', { ...serving, ipAddresses: [] }),
    servingWrongIp: await sign('kubelet-wrong-ip', { ...serving, ipAddresses: ['192.0.2.99'] }),
    servingForClients: await sign('kubelet-for-clients', { ...serving, usage: 'client' }),
    servingWrongCa: await sign('kubelet-wrong-ca', serving, otherCa),
  };
}

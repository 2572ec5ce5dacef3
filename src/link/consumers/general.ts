// The formats that are meant for any program.
import { type ConsumerFormat, renderKubeconfig } from './consumer.js';

export const kubeconfig: ConsumerFormat = {
  secretName: ({ name }) => `${name}-kubeconfig`,
  key: () => 'kubeconfig',
  render: renderKubeconfig,
};

export const token: ConsumerFormat = {
  secretName: ({ name }) => `${name}-token`,
  key: () => 'token',
  render: (_link, text) => text,
  otherData: ({ server, certificateAuthority, tlsServerName }) => ({
    server,
    ...(certificateAuthority && { 'ca.crt': certificateAuthority }),
    ...(tlsServerName && { 'tls-server-name': tlsServerName }),
  }),
};

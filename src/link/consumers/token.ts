import type { ConsumerFormat } from './consumer.js';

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

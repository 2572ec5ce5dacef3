import type { Consumer } from './consumer.js';

export const token: Consumer = {
  secretName: ({ name }) => `${name}-token`,
  key: () => 'token',
  render: (_link, text) => text,
  otherData: ({ server, certificateAuthority }) => ({
    server,
    ...(certificateAuthority && { 'ca.crt': certificateAuthority }),
  }),
};

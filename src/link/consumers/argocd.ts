import { toBase64 } from '../../kubeconfig/write.js';
import type { Consumer } from './consumer.js';

export const argocd: Consumer = {
  secretName: ({ name }) => `cluster-${name}`,
  labels: () => ({ 'argocd.argoproj.io/secret-type': 'cluster' }),
  key: () => 'config',
  render: ({ certificateAuthority, tlsServerName }, token) =>
    JSON.stringify({
      bearerToken: token,
      tlsClientConfig: {
        insecure: false,
        serverName: tlsServerName,
        caData: certificateAuthority && toBase64(certificateAuthority),
      },
    }),
  otherData: ({ name, server }) => ({ name, server }),
};

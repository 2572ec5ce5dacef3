import { KubecredError } from '../../core/error.js';
import type { Credential } from '../../credentials/credential.js';
import { isHttps } from '../../kubeconfig/resolve-endpoint.js';
import type { CheckState } from '../check.js';
import { damagedTokenError } from '../credential/damage.js';
import { ANONYMOUS } from '../evidence/username.js';

function reasonFor(
  { token, basic, certificate }: Credential,
  { target }: CheckState,
): { evidence: string[]; fix: string } {
  const useAnother = 'Use a token, a client certificate or an exec plugin.';
  if (token) {
    return {
      evidence: [
        'A token was sent, and a bad one would be refused with 401',
        'So something on the way drops the Authorization header',
      ],
      fix: 'Have the proxy or ingress in front of the API server pass that header on, or use the address of the API server itself.',
    };
  }
  if (certificate) {
    return {
      evidence: [
        'A client certificate was offered, and a bad one would be refused with 401',
        'Either a load balancer or proxy ends TLS before the API server, or the server has no --client-ca-file',
      ],
      fix: 'Use the address of the API server itself, or have TLS passed through to it. A token works either way.',
    };
  }
  if (basic)
    return {
      evidence: ['A user name and password were sent, which Kubernetes has ignored since 1.19'],
      fix: useAnother,
    };
  return isHttps(target.endpoint)
    ? { evidence: ['No credential was sent, since none is configured'], fix: useAnother }
    : {
        evidence: ['No credential was sent, since the server address is plain http'],
        fix: 'Write the server address with https://.',
      };
}

/** Why no credential arrived. */
export function explainAnonymous(credential: Credential, state: CheckState): KubecredError {
  const summary = `the server identifies you as ${ANONYMOUS}`;
  return (
    damagedTokenError(credential, state, [`The server identifies you as ${ANONYMOUS}`]) ??
    new KubecredError(credential.token || credential.certificate ? 'credential-dropped' : 'anonymous', summary, {
      origin: state.target.auth.origin,
      ...reasonFor(credential, state),
    })
  );
}

import { KubecredError } from '../../core/error.js';
import type { Credential } from '../../credentials/credential.js';
import { createCredentials } from '../../credentials/sources.js';
import { fail, pass, skip } from '../finding.js';
import { attempt, type Observation } from '../observation.js';
import type { Visit } from '../visit.js';

export async function examineCredential(
  { target, host, options }: Visit,
  userError?: KubecredError,
): Promise<{ credential?: Credential; observations: Observation[] }> {
  if (userError) return { observations: [fail(userError)] };
  if (options.offline && (target.auth.exec || target.auth.oidc)) return { observations: [skip('not checked offline')] };
  const cache = createCredentials(target, { ...host, onHelperStderr: () => {} }, options.execTimeout);
  const credential = await attempt(() => cache.get(options.signal)).finally(() => cache.close());
  if (credential instanceof KubecredError) return { observations: [fail(credential)] };
  return {
    credential,
    observations: [
      pass(credential.token ? 'a token' : credential.certificate ? 'a client certificate' : 'no token or certificate'),
    ],
  };
}

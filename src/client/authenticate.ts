import { amend } from '../core/error.js';
import type { CredentialCache } from '../credentials/cache.js';
import { type Credential, sameCredential } from '../credentials/credential.js';
import { canResend, type Outgoing, type Reply, type Send } from '../transport/exchange.js';
import { authorizationOf } from './headers.js';
import { decompress, discard, peek } from './reply.js';
import type { Middleware } from './send.js';

interface Outcome {
  readonly refused: boolean;
  readonly reply: Reply;
}

const RELAYED_PATH =
  /\/api\/v1\/(?:nodes|namespaces\/[^/]+\/(?:pods|services))\/[^/]+\/(log|proxy|exec|attach|portforward)(?:\/|$)/;

/** Whether a 401 is that of a kubelet or a pod, which the API server only passed on after accepting the caller. */
function isRelayed(subresource: string, body: string): boolean {
  return subresource === 'log' ? body.includes('pods/log') : !/"reason":\s*"Unauthorized"|^k8s\0/.test(body);
}

async function judgeUnauthorized(path: string, reply: Reply): Promise<Outcome> {
  const subresource = RELAYED_PATH.exec(path.replace(/\?.*/s, ''))?.[1];
  if (!subresource) return { refused: true, reply };
  const peeked = await peek(decompress(reply));
  return { refused: !isRelayed(subresource, peeked.start.toString('latin1')), reply: peeked.reply };
}

/**
 * Adds the credential to a request. If the API server answers 401, the credential is dropped, and if the next one
 * differs the request is sent once more. A request with its own Authorization keeps it.
 */
export function authenticate(credentials: CredentialCache): Middleware {
  const attempt = async (send: Send, request: Outgoing, credential: Credential): Promise<Outcome> => {
    const own = request.headers?.authorization;
    const headers = { ...request.headers, authorization: own ?? authorizationOf(credential) };
    const reply = await send({ ...request, headers, certificate: credential.certificate });
    if (own) return { refused: false, reply };
    const outcome = reply.status === 401 ? await judgeUnauthorized(request.path, reply) : { refused: false, reply };
    if (outcome.refused) credentials.reject(credential);
    else credentials.accept(credential);
    return outcome;
  };

  return (send) => async (request) => {
    const first = await credentials.get(request.signal);
    const { refused, reply } = await attempt(send, request, first);
    if (!refused || !canResend(request)) return reply;
    try {
      const next = await credentials.get(request.signal);
      if (!sameCredential(first, next)) {
        await discard(reply);
        return (await attempt(send, request, next)).reply;
      }
      const { failure } = credentials.state();
      if (!failure) return reply;
      throw amend(failure, { status: 401, evidence: ['The server has refused the previous credential (401)'] });
    } catch (error) {
      reply.body.destroy();
      throw error;
    }
  };
}

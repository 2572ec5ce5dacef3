import { amend } from '../core/error.js';
import type { Host } from '../core/host.js';
import { printable } from '../core/text.js';
import type { CredentialCache } from '../credentials/cache.js';
import { type Credential, sameCredential } from '../credentials/credential.js';
import type { Target } from '../kubeconfig/target.js';
import { canResend, type Outgoing, type Reply } from '../transport/exchange.js';
import type { Pool } from '../transport/pool.js';
import { authorizationOf, impersonationHeaders, USER_AGENT } from './headers.js';
import { decompress, discard, peek } from './reply.js';

export type Send = (request: Outgoing) => Promise<Reply>;

const RELAYED_PATH =
  /\/api\/v1\/(?:nodes|namespaces\/[^/]+\/(?:pods|services))\/[^/]+\/(log|proxy|exec|attach|portforward)(?:\/|$)/;

/** Whether a 401 is that of a kubelet or a pod, which the API server only passed on after accepting the caller. */
function isRelayed(subresource: string, body: string): boolean {
  return subresource === 'log' ? body.includes('pods/log') : !/"reason":\s*"Unauthorized"|^k8s\0/.test(body);
}

async function judge(path: string, reply: Reply): Promise<{ refused: boolean; reply: Reply }> {
  const subresource = reply.status === 401 && RELAYED_PATH.exec(path.replace(/\?.*/s, ''))?.[1];
  if (!subresource) return { refused: reply.status === 401, reply };
  const peeked = await peek(decompress(reply));
  return { refused: !isRelayed(subresource, peeked.start.toString('latin1')), reply: peeked.reply };
}

/**
 * Adds the credential and any impersonation to a request. If the API server answers 401, the credential is dropped,
 * and if the next one differs the request is sent once more. A request with its own Authorization or Impersonate-User
 * keeps it.
 */
export function createSend(target: Target, pool: Pool, credentials: CredentialCache, host: Host): Send {
  const impersonation = impersonationHeaders(target.auth.impersonation);

  const attempt = async (request: Outgoing, credential: Credential): Promise<{ refused: boolean; reply: Reply }> => {
    const own = request.headers ?? {};
    const headers = {
      'user-agent': USER_AGENT,
      ...own,
      ...(!own['impersonate-user'] && impersonation),
      authorization: own.authorization ?? authorizationOf(credential),
    };
    const started = Date.now();
    const reply = await pool.send({ ...request, headers }, credential.certificate);
    host.onEvent?.({
      step: 'request',
      // A query may hold a command line, or a proxied service's own secrets.
      message: `${request.method} ${printable(request.path.replace(/\?.*/s, '?...'))}: ${reply.status} in ${Date.now() - started}ms`,
    });
    if (own.authorization) return { refused: false, reply };
    const outcome = await judge(request.path, reply);
    if (outcome.refused) credentials.reject(credential);
    else credentials.accept(credential);
    return outcome;
  };

  return async (request) => {
    const first = await credentials.get(request.signal);
    const { refused, reply } = await attempt(request, first);
    if (!refused || !canResend(request)) return reply;
    try {
      const next = await credentials.get(request.signal);
      if (!sameCredential(first, next)) {
        await discard(reply);
        return (await attempt(request, next)).reply;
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

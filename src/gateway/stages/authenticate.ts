import type { IncomingMessage } from 'node:http';
import { bufferBody } from '../../client/body.js';
import { KubecredError, toKubecredError } from '../../core/error.js';
import { onAbort } from '../../core/wait.js';
import type { Classification, Exchange } from '../exchange.js';
import { bearerOf, type Grant } from '../grants.js';
import { listNeeds } from '../policy/needs.js';
import { parseRequestInfo } from '../policy/request-info.js';
import type { Upstream, Upstreams } from '../upstreams.js';

/** A request whose caller is not known yet. */
export interface Arrival extends Pick<Exchange, 'upgrades' | 'signal'> {
  readonly request: IncomingMessage;
  /** Whether the caller presented a client certificate. */
  readonly hasCertificate: boolean;
  readonly findGrant: (secret: string) => Promise<Grant | undefined>;
  /** Calls back once the response has ended. */
  readonly onEnd: (callback: () => void) => void;
  /** Sees each chunk of the body. */
  readonly count: (chunk: Buffer) => void;
}

const OWN_LOGIN = 'To log in another way, name your own kubeconfig with --kubeconfig.';

/** The API server prefers a certificate to a token, and the gateway cannot pass one on. */
function certificateError(): KubecredError {
  return new KubecredError('gateway-credential-refused', 'the request has a client certificate of its own', {
    evidence: ["The gateway can send only the context's login, which may be someone else"],
    fix: `Leave out --client-certificate and --client-key. ${OWN_LOGIN}`,
  });
}

function wrongSecretError(): KubecredError {
  return new KubecredError('gateway-secret-invalid', 'the request lacks the secret for this context', {
    fix: `Use the kubeconfig that kubecred wrote, with no --token, --user or --cluster. If it is an old copy, or the agent now follows other files, get a new one. ${OWN_LOGIN}`,
  });
}

function classify({ method, url, headersDistinct }: Exchange['request'], upgrades: boolean): Classification {
  const info = parseRequestInfo(method, url);
  return { info, needs: listNeeds(info, headersDistinct, upgrades) };
}

/** The first stage, which makes the exchange. What no stage asks for is never worked out. */
export async function authenticateCaller(arrival: Arrival, upstreams: Upstreams): Promise<Exchange> {
  const { request: incoming, upgrades, signal, onEnd } = arrival;
  const grant = await arrival.findGrant(bearerOf(incoming));
  if (arrival.hasCertificate) throw certificateError();
  if (!grant) throw wrongSecretError();
  const { holder, path, target, variables } = grant;
  onEnd(onAbort(holder.revoked, () => incoming.socket.destroy()));
  const { method = 'GET', url = '', headers, headersDistinct } = incoming;
  const request = {
    method,
    url: path && url.startsWith(`${path}/`) ? url.slice(path.length) : url,
    headers,
    headersDistinct,
  };
  const hasBody = !upgrades && (headers['transfer-encoding'] !== undefined || Number(headers['content-length']) > 0);

  let classification: ReturnType<Exchange['classify']> | undefined;
  let body: ReturnType<Exchange['body']> | undefined;
  let upstream: Upstream | undefined;
  return {
    request,
    upgrades,
    signal,
    grant,
    progress: {},
    classify() {
      try {
        return (classification ??= classify(request, upgrades));
      } catch (error) {
        return (classification = toKubecredError(error));
      }
    },
    body: () =>
      (body ??= hasBody ? bufferBody(incoming.on('data', arrival.count), signal) : Promise.resolve(undefined)),
    upstream() {
      if (target instanceof KubecredError) throw target;
      if (upstream) return upstream;
      const borrowed = upstreams.borrow(target, variables);
      onEnd(borrowed.release);
      return (upstream = borrowed.upstream);
    },
  };
}

import { KubecredError } from '../../core/error.js';
import { askGateway, CALLER_OPERATIONS, type GatewayLogin } from '../control/caller.js';
import { CONTROL_PATH, type HandlersOf, perform, toProblem } from '../control/protocol.js';
import { type Exchange, jsonReply, type Stage } from '../exchange.js';
import { describePolicy } from '../policy/policy.js';
import { loginKeyOf, type Upstreams } from '../upstreams.js';
import { findSessionExpiry } from './expiry.js';

type Handlers = HandlersOf<typeof CALLER_OPERATIONS>;

function ownHandlers({ grant: { holder }, upstream }: Exchange, upstreams: Upstreams): Handlers {
  const { session } = upstream();
  const { target, method, credentials } = session;
  return {
    async describe() {
      const expiry = findSessionExpiry(session)?.error;
      return {
        server: target.endpoint.server,
        method: method.name,
        source: method.describe(),
        expiresAt: credentials.state().credential?.expiresAt?.toISOString(),
        expiry: expiry && toProblem(expiry),
        limits: [],
      };
    },
    async login(_input, signal) {
      // One that is under way may be waiting in a browser.
      if (!credentials.state().running) credentials.forget();
      await credentials.get(signal);
      return {};
    },
    async logout(_input, signal) {
      if (holder.kind === 'app') {
        throw new KubecredError('policy-denied', 'an app is not allowed to end your login', {
          fix: 'Run kubecred logout in a shell.',
        });
      }
      // The gateway forgets last, or it would read the stored login again. It also forgets if the issuer fails.
      return {
        hadLogin: await Promise.resolve(method.logOut?.(signal)).finally(() => upstreams.forget(loginKeyOf(target))),
      };
    },
  };
}

/** The login is that of the outer gateway. */
function nestedHandlers({ upstream, signal }: Exchange): Handlers {
  const ask = askGateway(upstream().session, signal);
  return { describe: () => ask('describe', {}), login: () => ask('login', {}), logout: () => ask('logout', {}) };
}

function withLimits(login: GatewayLogin, { grant: { holder } }: Exchange): GatewayLogin {
  if (!holder.policy) return login;
  const limits = [...login.limits, describePolicy(holder.policy)].filter(Boolean);
  return { ...login, source: undefined, expiry: login.expiry && { ...login.expiry, origin: undefined }, limits };
}

/** Answers the operations of control/caller.ts. */
export function createControlStage(upstreams: Upstreams): Stage {
  return async (exchange, next) => {
    const { request, grant, signal } = exchange;
    if (!request.url.startsWith(CONTROL_PATH)) return next(exchange);
    const inner = grant.isNested ? nestedHandlers(exchange) : ownHandlers(exchange, upstreams);
    const handlers: Handlers = {
      ...inner,
      describe: async (...all) => withLimits(await inner.describe(...all), exchange),
    };
    const body = await exchange.body();
    const call = { url: request.url, body: Buffer.isBuffer(body) ? body.toString() : '', signal };
    return jsonReply(200, await perform(CALLER_OPERATIONS, handlers, call));
  };
}

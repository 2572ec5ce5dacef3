import { KubecredError } from '../../core/error.js';
import { ifPossible } from '../../core/files.js';
import type { Host } from '../../core/host.js';
import { listNames, quote } from '../../core/text.js';
import { VERSION } from '../../core/version.js';
import { loadGuards } from '../approval/guards.js';
import { type Offer, targetOf } from '../contexts.js';
import { toProblem } from '../control/protocol.js';
import { fingerprintOf, loginKeyOf } from '../upstreams.js';
import { describeLimits, isLimited } from './limits.js';
import { type Description, fromSeed, type Handlers } from './protocol.js';
import type { Service, ServiceOptions } from './service.js';
import { contextStatus } from './status.js';

function findOffer(offers: readonly Offer[], context: string): Offer {
  const offer = offers.find(({ name }) => name === context);
  if (offer) return offer;
  throw new KubecredError('context-not-found', `the agent has no context ${quote(context)}`, {
    evidence: [`It has: ${listNames(offers.map(({ name }) => name))}`],
    fix: 'Name one of those, or add the context to a kubeconfig that the agent follows.',
  });
}

function listGuards(host: Host): Description['guards'] {
  const { guards, unlocks } = loadGuards(host);
  return guards.map(({ context, server }) => {
    const until = unlocks.find((unlock) => unlock.guards.includes(context))?.until;
    return { context, server, unlockedUntil: until === undefined ? undefined : new Date(until).toISOString() };
  });
}

export function createHandlers(service: Service, options: ServiceOptions): Handlers {
  const { host, sources, kubeconfig, execTimeout, requestTimeout } = options;
  const { upstreams, logins } = service;
  const startedAt = new Date(host.clock.now()).toISOString();
  const choose = (context: string | undefined): Offer[] =>
    context === undefined ? service.offers() : [findOffer(service.offers(), context)];
  return {
    async describe() {
      const exports = service.exports();
      const limits = exports.filter(isLimited).map((each) => ({ file: each.file, flags: describeLimits(each) }));
      return {
        pid: process.pid,
        version: VERSION,
        startedAt,
        sources: [...sources],
        exports: exports.map(({ file }) => file),
        limits,
        guards: ifPossible(() => listGuards(host)) ?? [],
        kubeconfig: kubeconfig && sources[0],
        execTimeout,
        requestTimeout,
        verbose: Boolean(host.onEvent),
      };
    },
    async sync() {
      await service.sync(true);
      const source = service.sourceProblem();
      return { sourceProblem: source && toProblem(source), problems: service.problems().map(toProblem) };
    },
    async grant(request) {
      await service.sync(true);
      request.limits.contexts?.forEach((name) => findOffer(service.offers(), name));
      return service.addExport(request);
    },
    status: async ({ context, variables }) => ({
      contexts: await Promise.all(choose(context).map((offer) => contextStatus(offer, variables, service, host))),
    }),
    async pause({ key, description, pid }) {
      await logins.pause(key, description, pid);
      return {};
    },
    async resume({ pid }) {
      logins.resume(pid);
      return {};
    },
    async seed({ key, fingerprint, context, variables, credential }) {
      await service.sync(true);
      let chosen: Offer | undefined;
      for (const offer of service.offers()) {
        const target = targetOf(offer);
        if (!target || loginKeyOf(target) !== key) continue;
        if (fingerprintOf(target) === fingerprint) {
          if (!chosen || offer.name === context) chosen = offer;
          upstreams.borrow(target, variables).release();
        }
        // Other servers that take the same login have been waiting for it too.
        const session = upstreams.find(target, variables)?.session;
        if (session?.method.renewal === 'login') session.credentials.seed(fromSeed(credential));
      }
      return { context: chosen && (await contextStatus(chosen, variables, service, host)) };
    },
    async forget({ key }) {
      upstreams.forget(key);
      return {};
    },
    async flush({ context }) {
      await service.sync(true);
      for (const target of choose(context).flatMap((offer) => targetOf(offer) ?? [])) upstreams.reset(target);
      return {};
    },
  };
}

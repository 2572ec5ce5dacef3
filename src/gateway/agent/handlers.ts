import { KubecredError } from '../../core/error.js';
import { Secret } from '../../core/secret.js';
import { listNames, quote } from '../../core/text.js';
import { VERSION } from '../../core/version.js';
import type { Credential } from '../../credentials/credential.js';
import { type Offer, targetOf } from '../contexts.js';
import { fingerprintOf } from '../upstreams.js';
import { type Handlers, type Input, toProblem } from './protocol.js';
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

function toCredential({ token, certificate, expiresAt }: NonNullable<Input<'login'>['credential']>): Credential {
  return {
    token: token === undefined ? undefined : new Secret(token),
    certificate: certificate && { cert: certificate.cert, key: new Secret(certificate.key) },
    expiresAt: expiresAt === undefined ? undefined : new Date(expiresAt),
  };
}

export function createHandlers(service: Service, { host, sources, execTimeout }: ServiceOptions): Handlers {
  const { upstreams } = service;
  const startedAt = new Date(host.clock.now()).toISOString();
  const choose = (context: string | undefined): Offer[] =>
    context === undefined ? service.offers() : [findOffer(service.offers(), context)];
  return {
    async describe() {
      const { cwd, env } = host;
      const files = { sources: [...sources], exports: service.exports() };
      return { pid: process.pid, version: VERSION, startedAt, ...files, cwd, env, execTimeout };
    },
    async sync({ file }) {
      await (file ? service.addExport(file) : service.sync());
      return { problems: service.problems().map(toProblem) };
    },
    status: async ({ context }) => ({
      contexts: await Promise.all(choose(context).map((offer) => contextStatus(offer, upstreams))),
    }),
    async login({ context, fingerprint, credential }) {
      await service.sync();
      const offer = findOffer(service.offers(), context);
      const { target } = offer;
      if (target instanceof KubecredError) throw target;
      if (credential && fingerprintOf(target) !== fingerprint) {
        throw new KubecredError('agent-context-changed', `the context ${quote(context)} was edited during the login`, {
          fix: 'Log in again.',
        });
      }
      upstreams.reset(target);
      const { session, release } = upstreams.borrow(target);
      if (credential) session.credentials.seed(toCredential(credential));
      await session.credentials.get().finally(release);
      return contextStatus(offer, upstreams);
    },
    async flush({ context }) {
      await service.sync();
      for (const target of choose(context).flatMap((offer) => targetOf(offer) ?? [])) upstreams.reset(target);
      return {};
    },
  };
}

import { KubecredError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { Secret } from '../../core/secret.js';
import { listNames, quote } from '../../core/text.js';
import { VERSION } from '../../core/version.js';
import { type CredentialCache, createCredentialCache } from '../../credentials/cache.js';
import type { Credential, CredentialSource } from '../../credentials/credential.js';
import type { Target } from '../../kubeconfig/target.js';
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

/** Starts with a credential that came from a terminal. The helper is tried here for the next. */
async function startingWith(first: Credential, target: Target, host: Host, timeout?: number): Promise<CredentialCache> {
  const { createExecSource } = await import('../../credentials/exec.js');
  const helper = target.auth.exec && createExecSource(target.auth.exec, target.endpoint, host, timeout);
  const source: CredentialSource = async (signal, occasion) =>
    helper && occasion?.replacing ? helper(signal, occasion) : first;
  return createCredentialCache(source, 'login', host);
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
      upstreams.reset(target, credential && (await startingWith(toCredential(credential), target, host, execTimeout)));
      const { session, release } = upstreams.borrow(target);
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

import pLimit from 'p-limit';
import { amend, KubecredError, toKubecredError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { setVariable, shellCommand, shellQuote, usesPowerShell } from '../../core/text.js';
import type { Kubeconfig } from '../../kubeconfig/load.js';
import type { Target } from '../../kubeconfig/target.js';
import { type Offer, offerAll, targetOf } from '../contexts.js';
import { accountVariables, type Variables } from '../identity.js';
import { type Admit, createGateway, type GatewayOptions } from '../server.js';
import { createUpstreams, readsEnvironment, type Upstreams } from '../upstreams.js';
import { createAddresses } from './addresses.js';
import { type Catalog, createExports } from './exports.js';
import { followSources, type SourceFollower } from './follow-sources.js';
import { createLogins, type Logins } from './logins.js';
import type { Input } from './protocol.js';
import { type AgentPaths, type AgentState, type StoredExport, saveStored } from './state.js';

export interface ServiceOptions extends Pick<GatewayOptions, 'certificate' | 'requestTimeout' | 'onTraffic'> {
  readonly host: Host;
  readonly paths: AgentPaths;
  readonly state: AgentState;
  readonly sources: readonly string[];
  /** The flag, if that named the sources. */
  readonly kubeconfig?: string;
  readonly execTimeout?: number;
  /** For the log. */
  readonly onProblem: (error: KubecredError) => void;
}

/** A gateway for every context of the sources, and the kubeconfigs that lead to it. */
export interface Service {
  readonly upstreams: Upstreams;
  readonly logins: Logins;
  offers(): Offer[];
  exports(): StoredExport[];
  /** Why the last edit of the sources is not in use. */
  sourceProblem(): KubecredError | undefined;
  problems(): KubecredError[];
  /** Catches up with the sources and with the kubeconfigs. With `now`, a user waits for it. It never rejects. */
  sync(now: boolean): Promise<void>;
  addExport(request: Input<'export'>): Promise<void>;
  close(): Promise<void>;
}

function terminalFix({ context }: Target, variables: Variables = {}): string {
  const settings = accountVariables(variables).map(([name, value]) =>
    usesPowerShell(process) ? `${setVariable(process, name, value)}; ` : `${name}=${shellQuote(value)} `,
  );
  return `Log in from a terminal:\n  ${settings.join('')}${shellCommand('kubecred', 'login', '--context', context)}`;
}

export async function createService(options: ServiceOptions): Promise<Service> {
  const { host, paths, sources, certificate, requestTimeout, onTraffic } = options;
  const logins = createLogins();
  const upstreams = createUpstreams(host, options.execTimeout, logins.openSession);
  const gateway = createGateway({ certificate, upstreams, requestTimeout, onTraffic, terminalFix });
  let catalog: Catalog;
  let follower: SourceFollower | undefined;
  let saved: { readonly catalog: Catalog; readonly exports: readonly StoredExport[] } | undefined;
  let saveProblem: KubecredError | undefined;
  const exports = createExports(options, () => catalog);
  const turns = pLimit(1);

  const admitFor =
    (only?: string): Admit =>
    async (token) => {
      const grant = follower && exports.findGrant(token);
      if (!grant || (only ?? grant.id) !== grant.id) return undefined;
      await follower?.refresh();
      const { id, guard, revoked, variables } = grant;
      const served = catalog.served.get(id);
      if (!served) return undefined;
      const { offer, path } = served;
      const admission = { context: offer.name, target: offer.target, guard, revoked, path };
      if (!(variables instanceof KubecredError)) return { ...admission, variables };
      const target = targetOf(offer);
      return target && readsEnvironment(target) ? { ...admission, target: variables } : admission;
    };
  const addresses = createAddresses(gateway, paths.folder, options.state.addresses, admitFor);

  const apply = async (source: Kubeconfig): Promise<void> => {
    const offers = offerAll(source, {}, host);
    await addresses.assign(offers);
    catalog = { source, served: addresses.served() };
    upstreams.keepOnly(offers.flatMap((offer) => targetOf(offer) ?? []));
  };

  const save = (): void => {
    const stored = exports.stored();
    const isSame = (each: StoredExport, index: number): boolean => each === stored[index];
    if (saved?.catalog === catalog && saved.exports.length === stored.length && saved.exports.every(isSame)) return;
    saveStored(paths.state, { version: 2, sources: [...sources], addresses: [...addresses.stored()], exports: stored });
    [saved, saveProblem] = [{ catalog, exports: stored }, undefined];
  };

  const inTurn = (work: () => Promise<void>): Promise<void> =>
    turns(async () => {
      await follower?.refresh();
      await work();
      save();
    });

  const close = (): Promise<void> =>
    turns(async () => {
      gateway.close();
      await Promise.all([exports.close(), upstreams.close()]);
    });
  try {
    follower = await followSources(sources, apply);
    save();
  } catch (error) {
    await close();
    throw error;
  }

  const sourceProblem = (): KubecredError | undefined => {
    const problem = follower?.problem();
    return problem && amend(problem, { evidence: ['The agent keeps using what it read before'] });
  };
  return {
    upstreams,
    logins,
    offers: () => [...catalog.served.values()].map(({ offer }) => offer),
    exports: () => exports.stored(),
    sourceProblem,
    problems: () => [...(saveProblem ? [saveProblem] : []), ...exports.problems()],
    sync(now) {
      logins.sweep();
      return inTurn(() => exports.sync(now)).catch((error: unknown) => void (saveProblem = toKubecredError(error)));
    },
    addExport: (request) => inTurn(() => exports.add(request)),
    close,
  };
}

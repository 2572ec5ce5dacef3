import pLimit from 'p-limit';
import { type KubecredError, toKubecredError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { setVariable, shellCommand, shellQuote, usesPowerShell } from '../../core/shell-command.js';
import { resolveMethod } from '../../credentials/methods.js';
import type { Kubeconfig } from '../../kubeconfig/load.js';
import type { KubeconfigFile } from '../../kubeconfig/parse.js';
import { type Offer, offerAll, targetOf } from '../contexts.js';
import { accountVariables, variableFilter, withVariables } from '../environment.js';
import type { FindGrant, Grant } from '../grants.js';
import { createGateway, type GatewayOptions } from '../server.js';
import { createUpstreams, readsEnvironment, type Upstreams } from '../upstreams.js';
import { createAddresses } from './addresses.js';
import { environmentDiffersError } from './app-identity.js';
import { chooseCallerScript } from './caller.js';
import { outdatedError } from './editions.js';
import type { Catalog } from './export.js';
import { createExports, type CheckedSecret } from './exports.js';
import { followSources, type SourceFollower, watchFiles } from './follow-sources.js';
import { createLogins, type Logins } from './logins.js';
import type { Input, Output } from './protocol.js';
import { type AgentPaths, type AgentState, type StoredExport, saveStored } from './state.js';

export interface ServiceOptions extends Pick<GatewayOptions, 'certificate' | 'requestTimeout' | 'onTraffic'> {
  readonly host: Host;
  readonly paths: AgentPaths;
  readonly state: AgentState;
  readonly sources: readonly string[];
  /** What was read in order to find them. */
  readonly parsed: KubeconfigFile[];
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
  addExport(request: Input<'grant'>): Promise<Output<'grant'>>;
  close(): Promise<void>;
}

function terminalFix({ context, variables = {} }: Grant): string {
  const settings = accountVariables(variables).map(([name, value]) =>
    usesPowerShell(process) ? `${setVariable(process, name, value)}; ` : `${name}=${shellQuote(value)} `,
  );
  return `Log in from a terminal:\n  ${settings.join('')}${shellCommand('kubecred', 'login', '--context', context)}`;
}

/** A secret from the time when the context had a token says nothing of the caller, and the agent's variables must not stand in. */
function checkVariables({ holder, variables }: CheckedSecret, offer: Offer): KubecredError | undefined {
  const target = targetOf(offer);
  if (holder.kind !== 'shell' || variables || !target || !readsEnvironment(target)) return undefined;
  return outdatedError(offer.name, 'its user');
}

/** An app whose variables were lost in a restart can still use the contexts that do not read them. */
function checkIdentity({ identity }: CheckedSecret, offer: Offer, host: Host): KubecredError | undefined {
  const target = targetOf(offer);
  if (!target || !identity?.missing.length) return undefined;
  const matters = variableFilter(resolveMethod(target, withVariables(host, identity.variables)).facts());
  const lost = identity.missing.filter(matters);
  return lost.length > 0 ? environmentDiffersError(lost) : undefined;
}

export async function createService(options: ServiceOptions): Promise<Service> {
  const { host, paths, sources } = options;
  const logins = createLogins();
  const upstreams = createUpstreams(host, options.execTimeout, logins.open);
  const gateway = createGateway({ ...options, upstreams, terminalFix });
  let catalog: Catalog;
  let follower: SourceFollower | undefined;
  let saved: readonly (Catalog | StoredExport)[] = [];
  let saveProblem: KubecredError | undefined;
  const refresh = async (): Promise<void> => follower?.refresh();
  const served = { catalog: () => catalog, follower: { refresh, problem: () => follower?.problem() } };
  const written = { ca: options.certificate.ca, script: chooseCallerScript(host) };
  const exports = createExports(options.state, { ...options, ...served, ...written }, host);
  const turns = pLimit(1);

  const save = (): void => {
    const stored = exports.stored();
    // It is called twice a second, and the state of thousands of contexts is large.
    const parts = [catalog, ...stored.exports];
    if (parts.length === saved.length && parts.every((part, index) => part === saved[index])) return;
    const state = { version: 3, dormant: options.state.dormant } as const;
    saveStored(paths.state, { ...state, sources: [...sources], addresses: [...addresses.stored()], ...stored });
    [saved, saveProblem] = [parts, undefined];
  };
  const inTurn = <T>(now: boolean, work: () => Promise<T>): Promise<T> =>
    turns(async () => {
      await refresh();
      await exports.sync(now);
      return work().finally(save);
    });
  const sync = (now: boolean): Promise<void> =>
    inTurn(now, async () => logins.sweep()).catch((error: unknown) => void (saveProblem = toKubecredError(error)));

  const grantsAt =
    (only?: string): FindGrant =>
    async (token, connectedAt) => {
      const proof = follower && exports.check(token);
      if (!proof || (only ?? proof.id) !== proof.id) return undefined;
      const { holder, file, edition, variables = proof.identity?.variables } = proof;
      // What was written to either kubeconfig before this request applies to it.
      const isStale = follower?.isStale() || exports.main.isStale() || (holder.kind === 'shell' && file.isStale());
      if (isStale || turns.activeCount > 0) await sync(false);
      const { offer, path, server = '' } = catalog.served.get(proof.id) ?? {};
      if (!offer || file.stored().contexts?.includes(offer.name) === false) return undefined;
      const refusal =
        follower?.refusal() ??
        file.refusal(offer.name, edition, connectedAt) ??
        checkVariables(proof, offer) ??
        checkIdentity(proof, offer, host);
      return { holder, context: offer.name, server, target: refusal ?? offer.target, variables, path };
    };
  const addresses = createAddresses(gateway, paths.folder, options.state.addresses, grantsAt);

  const apply = async (source: Kubeconfig): Promise<void> => {
    const offers = offerAll(source, {}, host);
    await addresses.assign(offers);
    catalog = { source, served: addresses.served() };
    upstreams.keepOnly(offers.flatMap((offer) => targetOf(offer) ?? []));
  };

  let stopWatching = (): void => {};
  const close = (): Promise<void> => {
    stopWatching();
    return turns(async () => {
      gateway.close();
      await Promise.all([exports.close(), upstreams.close()]);
    });
  };
  try {
    follower = await followSources(sources, apply, options.parsed);
    save();
  } catch (error) {
    await close();
    throw error;
  }
  stopWatching = watchFiles([...sources, paths.kubeconfig], () => turns.pendingCount === 0 && void sync(false));

  return {
    upstreams,
    logins,
    offers: () => [...catalog.served.values()].map(({ offer }) => offer),
    exports: () => exports.stored().exports,
    sourceProblem: () => follower?.problem(),
    problems: () => [...(saveProblem ? [saveProblem] : []), ...exports.problems()],
    sync,
    addExport: (request) => inTurn(true, () => exports.add(request)),
    close,
  };
}

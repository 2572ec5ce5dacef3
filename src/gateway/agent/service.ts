import pLimit from 'p-limit';
import { amend, type KubecredError, toKubecredError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { shellCommand } from '../../core/text.js';
import type { Kubeconfig } from '../../kubeconfig/load.js';
import type { ContextSpec } from '../../kubeconfig/write.js';
import { gatewayContext, type Offer, offerAll, targetOf } from '../contexts.js';
import { markCluster } from '../../kubeconfig/marker.js';
import { stablePorts } from '../ports.js';
import { createSeed, grantSecret, isSameSecret } from '../secrets.js';
import { createGateway, type GatewayOptions, type Listener } from '../server.js';
import { createUpstreams, type Upstreams } from '../upstreams.js';
import { isPresent, writeExport } from './export-file.js';
import { followSources, type SourceFollower } from './follow-sources.js';
import { type AgentPaths, type AgentState, saveStored } from './state.js';

export interface ServiceOptions extends Pick<GatewayOptions, 'certificate' | 'requestTimeout' | 'onTraffic'> {
  readonly host: Host;
  readonly paths: AgentPaths;
  readonly state: AgentState;
  readonly sources: readonly string[];
  readonly execTimeout?: number;
}

/** A gateway for every context of the sources, and the kubeconfigs that lead to it. */
export interface Service {
  readonly upstreams: Upstreams;
  offers(): Offer[];
  exports(): string[];
  problems(): KubecredError[];
  /** Catches up with the sources and with the kubeconfigs. It never rejects. */
  sync(): Promise<void>;
  /** Writes a kubeconfig, and keeps it up to date for as long as it exists. */
  addExport(file: string): Promise<void>;
  close(): Promise<void>;
}

interface Served {
  readonly offer: Offer;
  readonly server: string;
  readonly listener: Listener;
}

// Some editors move a file away before they write the new one.
const GONE_AFTER_MS = 1000;

export async function createService(options: ServiceOptions): Promise<Service> {
  const { host, paths, sources, certificate, requestTimeout, onTraffic } = options;
  const upstreams = createUpstreams(host, options.execTimeout);
  const gateway = createGateway({
    certificate,
    upstreams,
    requestTimeout,
    onTraffic,
    terminalFix: ({ context }) =>
      `Log in from a terminal:\n  ${shellCommand('kubecred', 'agent', 'login', '--context', context)}`,
  });
  const seeds = new Map([
    [paths.kubeconfig, createSeed()],
    ...options.state.exports.map(({ file, seed }) => [file, seed] as const),
  ]);
  const stale = new Set<string>();
  const missingSince = new Map<string, number>();
  const writeProblems = new Map<string, KubecredError>();
  let addresses = new Map(options.state.addresses.map((address) => [address.context, address]));
  let served = new Map<string, Served>();
  let current = '';
  let follower: SourceFollower | undefined;
  const turns = pLimit(1);

  const save = (): void => {
    const exports = [...seeds].map(([file, seed]) => ({ file, seed }));
    saveStored(paths.state, { version: 1, sources: [...sources], addresses: [...addresses.values()], exports });
  };

  const listen = (name: string, server: string): Promise<Listener> => {
    const known = addresses.get(name);
    const reserved = new Set([...addresses.values()].map(({ port }) => port));
    const fresh = stablePorts('agent', paths.folder, name, server).filter((port) => !reserved.has(port));
    return gateway.listen(known?.server === server ? [known.port, ...fresh] : fresh, async (given) => {
      if (![...seeds.values()].some((seed) => isSameSecret(given, grantSecret(seed, name, server)))) return undefined;
      await follower?.refresh();
      const entry = served.get(name);
      return entry?.server === server ? { context: name, target: entry.offer.target } : undefined;
    });
  };

  // A context that now leads to another server gets a new address and secret, so no running program changes cluster silently.
  const apply = async (config: Kubeconfig): Promise<void> => {
    const next = new Map<string, Served>();
    let unused = served;
    try {
      for (const offer of offerAll(config, {}, host)) {
        const { name } = offer;
        const server = targetOf(offer)?.endpoint.server ?? addresses.get(name)?.server ?? '';
        const before = served.get(name);
        next.set(name, {
          offer,
          server,
          listener: before?.server === server ? before.listener : await listen(name, server),
        });
      }
      served = next;
    } catch (error) {
      unused = next;
      throw error;
    } finally {
      for (const [name, { listener }] of unused) if (served.get(name)?.listener !== listener) listener.close();
    }
    current = config.currentContext;
    addresses = new Map(
      [...served].map(([context, { server, listener }]) => [context, { context, server, port: listener.port }]),
    );
    upstreams.keepOnly([...served.values()].flatMap(({ offer }) => targetOf(offer) ?? []));
    for (const file of seeds.keys()) stale.add(file);
    save();
  };

  const contextsFor = (seed: string): ContextSpec[] =>
    [...served.values()].map(({ offer, server, listener: { port } }) => {
      const extensions = markCluster(targetOf(offer)?.endpoint, {
        by: 'agent',
        sources,
        cluster: targetOf(offer)?.cluster,
      });
      return gatewayContext(offer, {
        port,
        ca: certificate.ca,
        secret: grantSecret(seed, offer.name, server),
        extensions,
      });
    });

  const write = async (file: string, seed: string): Promise<void> => {
    stale.delete(file);
    await writeExport(file, contextsFor(seed), current).catch((error: unknown) => {
      stale.add(file);
      throw error;
    });
    writeProblems.delete(file);
  };

  // Deleting an app's kubeconfig is how its grants are revoked.
  const syncExport = async (file: string, seed: string): Promise<void> => {
    if (isPresent(file)) {
      missingSince.delete(file);
      if (stale.has(file)) await write(file, seed);
    } else if (file === paths.kubeconfig) {
      await write(file, seed);
    } else if (!missingSince.has(file)) {
      missingSince.set(file, performance.now());
    } else if (performance.now() - (missingSince.get(file) ?? 0) >= GONE_AFTER_MS) {
      for (const known of [seeds, stale, missingSince, writeProblems]) known.delete(file);
      save();
    }
  };

  const inTurn = (work: () => Promise<void>): Promise<void> =>
    turns(async () => {
      await follower?.refresh();
      await work();
    });

  const close = (): Promise<void> =>
    turns(() => {
      gateway.close();
      return upstreams.close();
    });
  try {
    follower = await followSources(sources, apply);
  } catch (error) {
    await close();
    throw error;
  }

  return {
    upstreams,
    offers: () => [...served.values()].map(({ offer }) => offer),
    exports: () => [...seeds.keys()],
    problems() {
      const unapplied = follower?.problem();
      const evidence = ['The agent keeps using what it read before'];
      return [...(unapplied ? [amend(unapplied, { evidence })] : []), ...writeProblems.values()];
    },
    sync: () =>
      inTurn(async () => {
        for (const [file, seed] of seeds) {
          await syncExport(file, seed).catch((error: unknown) => writeProblems.set(file, toKubecredError(error)));
        }
      }),
    addExport: (file) =>
      inTurn(async () => {
        const seed = (file === paths.kubeconfig || isPresent(file) ? seeds.get(file) : undefined) ?? createSeed();
        await write(file, seed);
        seeds.set(file, seed);
        save();
      }),
    close,
  };
}

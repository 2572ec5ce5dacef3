import { KubecredError } from '../../core/error.js';
import { type Offer, targetOf } from '../contexts.js';
import { stablePorts } from '../ports.js';
import type { FindGrant } from '../grants.js';
import type { Gateway, Listener } from '../server.js';
import { digestOf } from './baselines.js';
import type { StoredAddress } from './state.js';

/** A context, and where the agent serves it. */
export interface Served {
  readonly offer: Offer;
  /** The API server. */
  readonly server: string;
  /** Stands for the context's name and its server. It is no secret. */
  readonly id: string;
  readonly listener: Listener;
  /** Set on the shared port. It keeps kubectl's discovery caches apart, but the secret alone selects the context. */
  readonly path?: string;
}

export interface Addresses {
  /** By id, in the order of the sources. */
  served(): ReadonlyMap<string, Served>;
  stored(): readonly StoredAddress[];
  /** Serves exactly these. If it fails, nothing has changed. */
  assign(offers: readonly Offer[]): Promise<void>;
}

const MAX_CONTEXTS = 10_000;
// A port each spares clients a path in their server's URL, but ports and file descriptors are limited.
const MAX_OWN_PORTS = 200;

function checkCount({ length }: readonly Offer[]): void {
  if (length <= MAX_CONTEXTS) return;
  const summary = `the kubeconfig has ${length} contexts, and the agent's limit is ${MAX_CONTEXTS}`;
  throw new KubecredError('agent-too-many-contexts', summary, {
    fix: 'Give the agent a kubeconfig with the contexts that you use, with --kubeconfig.',
  });
}

/** `grantsAt` is given the id of a port's only context, or nothing for the shared port. */
export function createAddresses(
  gateway: Gateway,
  folder: string,
  initial: readonly StoredAddress[],
  grantsAt: (id?: string) => FindGrant,
): Addresses {
  let stored = initial;
  let served = new Map<string, Served>();

  const choose = async (offers: readonly Offer[], next: Map<string, Served>): Promise<void> => {
    const known = new Map(stored.map((address) => [address.context, address]));
    const reserved = new Set(stored.map(({ port }) => port));
    const listen = (port: number | undefined, key: readonly string[], id?: string): Promise<Listener> => {
      const fresh = stablePorts('agent', folder, ...key).filter((candidate) => !reserved.has(candidate));
      return gateway.listen(port ? [port, ...fresh] : fresh, grantsAt(id));
    };
    // A context that leads to another server gets a new address and secret, so no running program changes cluster silently.
    const wanted = offers.map((offer) => {
      const before = known.get(offer.name);
      const server = targetOf(offer)?.endpoint.server ?? before?.server ?? '';
      return { offer, server, address: before?.server === server ? before : undefined };
    });
    let ownPorts = wanted.filter(({ address }) => address && !address.shared).length;
    let shared = [...served.values()].find(({ path }) => path)?.listener;
    for (const { offer, server, address } of wanted) {
      const key = [offer.name, server];
      const id = digestOf(JSON.stringify(key), 20);
      if (address ? address.shared : ownPorts++ >= MAX_OWN_PORTS) {
        shared ??= await listen(stored.find((each) => each.shared)?.port, []);
        next.set(id, { offer, server, id, listener: shared, path: `/kubecred/${id}` });
      } else {
        const listener = served.get(id)?.listener ?? (await listen(address?.port, key, id));
        next.set(id, { offer, server, id, listener });
      }
    }
  };

  const closeUnused = (candidates: ReadonlyMap<string, Served>): void => {
    const used = new Set([...served.values()].map(({ listener }) => listener));
    for (const listener of new Set([...candidates.values()].map((each) => each.listener))) {
      if (!used.has(listener)) listener.close();
    }
  };

  return {
    served: () => served,
    stored: () => stored,
    async assign(offers) {
      checkCount(offers);
      const [before, next] = [served, new Map<string, Served>()];
      try {
        await choose(offers, next);
        served = next;
      } finally {
        closeUnused(served === next ? before : next);
      }
      stored = [...served.values()].map(({ offer, server, listener: { port }, path }) => ({
        context: offer.name,
        server,
        port,
        shared: path ? true : undefined,
      }));
    },
  };
}

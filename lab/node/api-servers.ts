import { existsSync, readFileSync } from 'node:fs';
import { apiServerFlags, type Site, startApiServer } from '../control-plane.js';
import { type Daemon, type Flags, toArguments } from '../daemon.js';
import type { Listener } from '../listen.js';
import { startRelay } from '../relay.js';
import type { Teardown } from '../teardown.js';
import { systemdUnit } from './kubelet.js';
import type { Namespaces } from './namespaces.js';

export const API_SERVER_UNIT_FILE = 'kube-apiserver.service';
export const HEALTHY_PORT = 6443;
export const API_SERVER_PORTS = [HEALTHY_PORT, 6444, 6445];

export interface ApiServers {
  /** Leads to whichever server is in use. */
  readonly url: string;
  /** Always leads to the healthy one, which the kubelet and the lab itself use. */
  readonly healthyUrl: string;
  /** Puts a server with these flags behind `url`. A change cuts open connections, as a restart does. */
  use(flags: Flags): Promise<void>;
  /** Cuts every connection to `url` until the next `use`. */
  useNone(): void;
}

interface Slot {
  readonly port: number;
  readonly relay: Listener;
  daemon?: Daemon;
  key?: string;
}

/**
 * Starting an API server is the slow part of switching fault. So the healthy one and the two last used stay up on the
 * same etcd, and a relay chooses among them.
 */
export async function startApiServers(
  site: Site,
  namespaces: Namespaces,
  healthyFlags: Flags,
  teardown: Teardown,
): Promise<ApiServers> {
  const createSlot = async (port: number): Promise<Slot> => {
    const slot: Slot = { port, relay: await startRelay(() => ({ path: namespaces.socketTo(port) })) };
    teardown.defer(() => Promise.all([slot.relay.close(), slot.daemon?.stop()]));
    return slot;
  };
  const healthy = await createSlot(HEALTHY_PORT);
  // The one used longest ago comes first.
  let spares = await Promise.all(API_SERVER_PORTS.slice(1).map(createSlot));
  let current: Slot | undefined;
  const front = await startRelay(() => ({ path: namespaces.socketTo(current?.port ?? 0) }));
  teardown.defer(() => front.close());

  const flagsOf = (slot: Slot, flags: Flags): Flags => ({ ...apiServerFlags(site, slot.port), ...flags });
  const fill = async (slot: Slot, flags: Flags): Promise<void> => {
    slot.key = undefined;
    await slot.daemon?.stop();
    slot.daemon = await startApiServer(site, flagsOf(slot, flags), slot.relay.url, `kube-apiserver-${slot.port}`);
    slot.key = keyOf(flags);
  };
  const switchTo = (slot: Slot | undefined): void => {
    if (slot !== current) front.dropConnections();
    current = slot;
  };
  await fill(healthy, healthyFlags);

  return {
    url: front.url,
    healthyUrl: healthy.relay.url,
    async use(flags) {
      const key = keyOf(flags);
      const slot = [healthy, ...spares].find((candidate) => candidate.key === key) ?? spares[0] ?? healthy;
      if (slot.key !== key) await fill(slot, flags);
      if (slot !== healthy) spares = [...spares.filter((other) => other !== slot), slot];
      switchTo(slot);
      const command = [site.binaries.apiServer, ...toArguments(flagsOf(slot, flags))];
      await site.scratch.write(API_SERVER_UNIT_FILE, systemdUnit(command));
    },
    useNone: () => switchTo(undefined),
  };
}

/** A file rewritten in place makes a different server, as a restart would. */
function keyOf(flags: Flags): string {
  const contentOf = (value = ''): string =>
    value.startsWith('/') && existsSync(value) ? readFileSync(value, 'utf8') : '';
  return JSON.stringify([flags, Object.values(flags).map(contentOf)]);
}

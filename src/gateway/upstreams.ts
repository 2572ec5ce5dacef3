import { createSession, type Session } from '../client/session.js';
import { createHost, type Host } from '../core/host.js';
import { keyOf } from '../credentials/method.js';
import { resolveMethod } from '../credentials/methods.js';
import type { Target } from '../kubeconfig/target.js';

/** The sessions behind a gateway. Contexts that differ only in name or namespace share one, and so one login. */
export interface Upstreams {
  /** Opens the session on first use. It stays open at least until `release`. */
  borrow(target: Target): { readonly session: Session; readonly release: () => void };
  /** The session, if there has been a use for it. */
  find(target: Target): Session | undefined;
  /** The next request gets a new session. Requests under way run to their end. */
  reset(target: Target): void;
  /** Resets every session that none of these targets uses. */
  keepOnly(targets: readonly Target[]): void;
  close(): Promise<void>;
}

interface Upstream {
  readonly session: Session;
  borrowers: number;
  retired: boolean;
}

const fingerprints = new WeakMap<Target, string>();

/** Everything that selects the server and the identity. It holds nothing that rotates, or that says where it was written. */
export function fingerprintOf(target: Target): string {
  const known = fingerprints.get(target);
  if (known) return known;
  const { endpoint, auth } = target;
  const fingerprint = keyOf(endpoint, resolveMethod(target, createHost()).key, auth.certificate, auth.impersonation);
  fingerprints.set(target, fingerprint);
  return fingerprint;
}

export function createUpstreams(host: Host, execTimeout?: number): Upstreams {
  const current = new Map<string, Upstream>();
  const open = new Set<Upstream>();

  const add = (target: Target): Upstream => {
    const upstream = {
      session: createSession(target, host, { execTimeout }),
      borrowers: 0,
      retired: false,
    };
    current.set(fingerprintOf(target), upstream);
    open.add(upstream);
    return upstream;
  };
  const closeIfDone = (upstream: Upstream): void => {
    if (upstream.retired && upstream.borrowers === 0) void upstream.session.close().then(() => open.delete(upstream));
  };
  const retire = (fingerprint: string): void => {
    const upstream = current.get(fingerprint);
    if (!upstream) return;
    current.delete(fingerprint);
    upstream.retired = true;
    closeIfDone(upstream);
  };

  return {
    borrow(target) {
      const upstream = current.get(fingerprintOf(target)) ?? add(target);
      upstream.borrowers += 1;
      const release = (): void => {
        upstream.borrowers -= 1;
        closeIfDone(upstream);
      };
      return { session: upstream.session, release };
    },
    find: (target) => current.get(fingerprintOf(target))?.session,
    reset: (target) => retire(fingerprintOf(target)),
    keepOnly(targets) {
      const wanted = new Set(targets.map(fingerprintOf));
      for (const fingerprint of current.keys()) if (!wanted.has(fingerprint)) retire(fingerprint);
    },
    async close() {
      await Promise.all([...open].map(({ session }) => session.close()));
    },
  };
}

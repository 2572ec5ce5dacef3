import { createSession, type Session } from '../client/session.js';
import { createHost, type Host } from '../core/host.js';
import { keyOf } from '../credentials/method.js';
import { resolveMethod } from '../credentials/methods.js';
import type { Target } from '../kubeconfig/target.js';
import { identityVariables, type Variables, withVariables } from './identity.js';

export interface CallerSession {
  readonly session: Session;
  readonly variables: Variables;
}

/**
 * The sessions behind a gateway. Contexts that differ only in name or namespace share one, and so one login. Callers
 * whose `variables` differ never do. Without `variables`, those of the gateway's own host apply.
 */
export interface Upstreams {
  /** Opens the session on first use. It stays open at least until `release`. */
  borrow(target: Target, variables?: Variables): { readonly session: Session; readonly release: () => void };
  /** The session, if there has been a use for it. */
  find(target: Target, variables?: Variables): Session | undefined;
  /** The sessions of every caller. */
  identities(target: Target): CallerSession[];
  /** The next request of every caller gets a new session. Requests under way run to their end. */
  reset(target: Target): void;
  /** Resets every session that none of these targets uses. */
  keepOnly(targets: readonly Target[]): void;
  close(): Promise<void>;
}

interface Upstream extends CallerSession {
  borrowers: number;
  retired: boolean;
}

interface Profile {
  readonly fingerprint: string;
  readonly loginKey: string;
  /** The variables that the kubeconfig sets for its login. They are the same for every caller. */
  readonly fixed: readonly string[];
  readonly readsEnvironment: boolean;
}

// A tool such as aws-vault sets new keys for each command, and each is an identity of its own.
const MAX_IDENTITIES = 32;

const profiles = new WeakMap<Target, Profile>();

function profileOf(target: Target): Profile {
  const known = profiles.get(target);
  if (known) return known;
  const { endpoint, auth } = target;
  // With no environment, every process gets the same result.
  const method = resolveMethod(target, createHost({ env: {}, cwd: '/' }));
  const profile = {
    fingerprint: keyOf(endpoint, method.key, auth.certificate, auth.impersonation),
    loginKey: method.key,
    fixed: method.facts().stanza?.env.map(({ name }) => name) ?? [],
    readsEnvironment: method.facts().variables !== 'none',
  };
  profiles.set(target, profile);
  return profile;
}

/** All that a kubeconfig says of the server and the identity. It holds nothing that rotates, or that says where it was written. */
export function fingerprintOf(target: Target): string {
  return profileOf(target).fingerprint;
}

/** The same for contexts that log in the same way, whatever their server. */
export function loginKeyOf(target: Target): string {
  return profileOf(target).loginKey;
}

/** Whether the caller's variables can change who the target logs in as. */
export function readsEnvironment(target: Target): boolean {
  return profileOf(target).readsEnvironment;
}

function identityKey(target: Target, variables: Variables): string {
  if (!readsEnvironment(target)) return '';
  const { fixed } = profileOf(target);
  return JSON.stringify(Object.entries(variables).filter(([name]) => !fixed.includes(name)));
}

export function createUpstreams(host: Host, execTimeout?: number, openSession = createSession): Upstreams {
  const ownVariables = identityVariables(host);
  /** By fingerprint, and then by identity with the least recently used first. */
  const current = new Map<string, Map<string, Upstream>>();
  const open = new Set<Upstream>();

  const add = (target: Target, variables: Variables): Upstream => {
    const callerHost = variables === ownVariables ? host : withVariables(host, variables);
    const session = openSession(target, callerHost, { execTimeout });
    const upstream = { session, variables, borrowers: 0, retired: false };
    open.add(upstream);
    return upstream;
  };
  const closeIfDone = (upstream: Upstream): void => {
    if (upstream.retired && upstream.borrowers === 0) void upstream.session.close().then(() => open.delete(upstream));
  };
  const retire = (upstream: Upstream): void => {
    upstream.retired = true;
    closeIfDone(upstream);
  };
  const retireAll = (fingerprint: string): void => {
    current.get(fingerprint)?.forEach(retire);
    current.delete(fingerprint);
  };

  return {
    borrow(target, variables = ownVariables) {
      const identities = current.get(fingerprintOf(target)) ?? new Map<string, Upstream>();
      const key = identityKey(target, variables);
      const upstream = identities.get(key) ?? add(target, variables);
      identities.delete(key);
      current.set(fingerprintOf(target), identities.set(key, upstream));
      const [oldest] = identities;
      if (oldest && identities.size > MAX_IDENTITIES) {
        identities.delete(oldest[0]);
        retire(oldest[1]);
      }
      upstream.borrowers += 1;
      const release = (): void => {
        upstream.borrowers -= 1;
        closeIfDone(upstream);
      };
      return { session: upstream.session, release };
    },
    find: (target, variables = ownVariables) =>
      current.get(fingerprintOf(target))?.get(identityKey(target, variables))?.session,
    identities: (target) => [...(current.get(fingerprintOf(target))?.values() ?? [])],
    reset: (target) => retireAll(fingerprintOf(target)),
    keepOnly(targets) {
      const wanted = new Set(targets.map(fingerprintOf));
      for (const fingerprint of current.keys()) if (!wanted.has(fingerprint)) retireAll(fingerprint);
    },
    async close() {
      await Promise.all([...open].map(({ session }) => session.close()));
    },
  };
}

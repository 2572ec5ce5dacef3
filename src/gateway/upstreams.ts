import { createSession, type Session } from '../client/session.js';
import { createHost, type Host } from '../core/host.js';
import type { CredentialCache } from '../credentials/cache.js';
import type { CredentialSource } from '../credentials/credential.js';
import { keyOf, type LoginMethod } from '../credentials/method.js';
import { createCredentials, resolveMethod } from '../credentials/methods.js';
import type { Target } from '../kubeconfig/target.js';
import { followedFiles, selectVariables, stampOf, type Variables, variablesOf, withVariables } from './environment.js';

export interface Upstream {
  readonly session: Session;
  /** Those of its callers that can change who it is. */
  readonly variables: Variables;
}

/**
 * The sessions behind a gateway. Contexts that differ only in name or namespace share one, and so one login. Callers
 * who could log in as different users never do. Without `variables`, those of the gateway's own host apply.
 */
export interface Upstreams {
  /** Opens the session on first use. It stays open at least until `release`. */
  borrow(target: Target, variables?: Variables): { readonly upstream: Upstream; readonly release: () => void };
  /** The session, if there has been a use for it. */
  find(target: Target, variables?: Variables): Upstream | undefined;
  /** Those of the caller's variables that can change who it is. */
  select(target: Target, variables: Variables): Variables;
  /** The sessions of every caller. */
  identities(target: Target): Upstream[];
  /** The next request of every caller gets a new session. Requests under way run to their end. */
  reset(target: Target): void;
  /** Resets every session with this login key, whatever its server. */
  forget(loginKey: string): void;
  /** Resets every session that none of these targets uses. */
  keepOnly(targets: readonly Target[]): void;
  close(): Promise<void>;
}

/** Makes the credentials of a session. `resolve` gives its method for a host. */
export type OpenLogin = (
  target: Target,
  host: Host,
  resolve: (host: Host) => LoginMethod,
) => { readonly method: LoginMethod; readonly credentials: CredentialCache };

interface OpenUpstream extends Upstream {
  /** Drops the credential if a file that chooses the account has changed since it was fetched. */
  readonly followFiles: () => void;
  borrowers: number;
  retired: boolean;
}

interface Profile {
  /** Worked out at first use, since most of a large kubeconfig has none. */
  fingerprint?: string;
  readonly loginKey: string;
  readonly readsEnvironment: boolean;
  /** By the caller's whole environment. */
  readonly selections: WeakMap<Variables, { readonly key: string; readonly variables: Variables }>;
}

// A tool such as aws-vault sets new keys for each command, and each is an identity of its own.
const MAX_IDENTITIES = 32;
const NO_SELECTION = { key: '', variables: {} };

const profiles = new WeakMap<Target, Profile>();

function profileOf(target: Target): Profile {
  const known = profiles.get(target);
  if (known) return known;
  // With no environment, every process gets the same result.
  const method = resolveMethod(target, createHost({ env: {}, cwd: '/' }));
  const profile = {
    loginKey: method.key,
    readsEnvironment: method.facts().variables !== 'none',
    selections: new WeakMap(),
  };
  profiles.set(target, profile);
  return profile;
}

/** All that a kubeconfig says of the server and the identity. It holds nothing that rotates, or that says where it was written. */
export function fingerprintOf(target: Target): string {
  const { endpoint, auth } = target;
  const profile = profileOf(target);
  return (profile.fingerprint ??= keyOf(endpoint, profile.loginKey, auth.certificate, auth.impersonation));
}

/** The same for contexts that log in the same way, whatever their server. */
export function loginKeyOf(target: Target): string {
  return profileOf(target).loginKey;
}

/** Whether the caller's variables can change who the target logs in as. */
export function readsEnvironment(target: Target): boolean {
  return profileOf(target).readsEnvironment;
}

/** A copy that keeps the getters, which a spread would read once. */
export function withChanges<T extends object>(original: T, changes: Partial<T>): T {
  return Object.assign(Object.defineProperties({}, Object.getOwnPropertyDescriptors(original)), changes) as T;
}

const openPlainLogin: OpenLogin = (target, host, resolve) => {
  const method = resolve(host);
  return { method, credentials: createCredentials(method, target, host) };
};

/** Connections take the route of `own`, the gateway's host, and the login runs as it would for `caller`. */
function openUpstream(
  target: Target,
  { own, caller, execTimeout }: { readonly own: Host; readonly caller: Host; readonly execTimeout?: number },
  openLogin: OpenLogin,
): Pick<OpenUpstream, 'session' | 'followFiles'> {
  const files = followedFiles(target, resolveMethod(target, caller).facts(), caller);
  const look = (): string[] => files.map((file) => stampOf(file));
  let stamps = look();
  let rewritesFiles = false;
  const stamped =
    (source: CredentialSource): CredentialSource =>
    (signal, context) => {
      const before = look();
      return source(signal, context).finally(() => {
        // A folder is a plugin's cache. A file that changed meanwhile may be another account, unless it always does.
        const after = look();
        const changed = after.some((stamp, index) => !stamp.startsWith('/') && stamp !== before[index]);
        stamps = changed && !rewritesFiles ? before : after;
        rewritesFiles = changed;
      });
    };
  const { method, credentials } = openLogin(target, caller, (host) => {
    const plain = resolveMethod(target, host, { execTimeout });
    return withChanges(plain, { source: stamped(plain.source) });
  });
  const followFiles = (): void => {
    const now = look();
    if (credentials.state().running || now.every((stamp, index) => stamp === stamps[index])) return;
    stamps = now;
    credentials.forget();
  };
  return {
    session: { ...createSession(target, own, { credentials, servesManyPrograms: true }), method, host: caller },
    followFiles,
  };
}

export function createUpstreams(host: Host, execTimeout?: number, openLogin = openPlainLogin): Upstreams {
  /** By fingerprint, and then by identity with the least recently used first. */
  const current = new Map<string, Map<string, OpenUpstream>>();
  const open = new Set<OpenUpstream>();
  let ownVariables: Variables | undefined;

  const hostOf = (variables?: Variables): Host => (variables ? withVariables(host, variables) : host);
  const select = (target: Target, given?: Variables): { key: string; variables: Variables } => {
    if (!readsEnvironment(target)) return NO_SELECTION;
    const all = given ?? (ownVariables ??= variablesOf(host));
    const { selections } = profileOf(target);
    const known = selections.get(all);
    if (known) return known;
    const facts = resolveMethod(target, hostOf(given)).facts();
    const variables = selectVariables(facts, all, hostOf(given));
    // A relative path in the stanza's arguments names another file in each folder.
    const selection = { key: JSON.stringify([variables, facts.settings]), variables };
    selections.set(all, selection);
    return selection;
  };
  const add = (target: Target, given?: Variables): OpenUpstream => {
    const caller = readsEnvironment(target) ? hostOf(given) : host;
    const opened = openUpstream(target, { own: host, caller, execTimeout }, openLogin);
    const upstream = { ...opened, variables: select(target, given).variables, borrowers: 0, retired: false };
    open.add(upstream);
    return upstream;
  };
  const find = (target: Target, variables?: Variables): OpenUpstream | undefined => {
    const upstream = current.get(fingerprintOf(target))?.get(select(target, variables).key);
    upstream?.followFiles();
    return upstream;
  };
  const closeIfDone = (upstream: OpenUpstream): void => {
    if (upstream.retired && upstream.borrowers === 0) void upstream.session.close().then(() => open.delete(upstream));
  };
  const retire = (upstream: OpenUpstream): void => {
    upstream.retired = true;
    closeIfDone(upstream);
  };
  const retireAll = (fingerprint: string): void => {
    current.get(fingerprint)?.forEach(retire);
    current.delete(fingerprint);
  };

  return {
    borrow(target, variables) {
      const upstream = find(target, variables) ?? add(target, variables);
      const identities = current.get(fingerprintOf(target)) ?? new Map<string, OpenUpstream>();
      const { key } = select(target, variables);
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
      return { upstream, release };
    },
    find,
    select: (target, variables) => select(target, variables).variables,
    identities: (target) => [...(current.get(fingerprintOf(target))?.values() ?? [])],
    reset: (target) => retireAll(fingerprintOf(target)),
    forget(loginKey) {
      const others = [...open].map(({ session }) => session.target);
      for (const other of others) if (loginKeyOf(other) === loginKey) retireAll(fingerprintOf(other));
    },
    keepOnly(targets) {
      const servers = new Set([...open].map(({ session }) => session.target.endpoint.server));
      const wanted = new Set(targets.filter(({ endpoint }) => servers.has(endpoint.server)).map(fingerprintOf));
      for (const fingerprint of current.keys()) if (!wanted.has(fingerprint)) retireAll(fingerprint);
    },
    async close() {
      await Promise.all([...open].map(({ session }) => session.close()));
    },
  };
}

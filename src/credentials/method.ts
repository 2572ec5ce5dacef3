// The credentials layer turns a Target into what each request presents. A login method fetches credentials, and the
// cache decides when. The way in is `resolveMethod` and `createCredentials`, in methods.ts.
import { createHash } from 'node:crypto';
import type { KubecredError } from '../core/error.js';
import type { Host } from '../core/host.js';
import { Secret } from '../core/secret.js';
import type { ExecSpec, Target } from '../kubeconfig/target.js';
import type { Credential, CredentialSource } from './credential.js';
import type { Call } from './exec/call.js';
import type { PluginPolicy } from './exec/policy.js';

export interface Advice {
  /** In the form of an error's fix. */
  readonly fix: string;
}

/** One way to log in. Making it reads, runs and opens nothing. */
export interface LoginMethod {
  /** A stable word for reports, such as `exec`. */
  readonly name: string;
  /** Fetches, and never caches. */
  readonly source: CredentialSource;
  /** Who this is. It holds no secret and nothing that rotates. */
  readonly key: string;
  /** Whether a fetch asks a person something. */
  readonly interaction: 'never' | 'may' | 'needs';
  /** `login`: a fetch costs something, and gives a fresh credential. `files`: it reads what someone else renews. */
  readonly renewal: 'login' | 'files';
  /** Set if no variable can change who this is, so that the agent need not ask for its caller's. */
  readonly ignoresEnvironment?: boolean;
  /** Whether another program has replaced the stored login since the last fetch. Asked at each request, so it must be cheap. */
  readonly isOutdated?: () => boolean;
  /** The program that a fetch starts, if any. */
  readonly plugin?: ExecSpec;
  /** How kubectl would call its exec plugin, also where kubecred does that work itself. */
  call?(): Call;
  /** The OIDC client that the audience of its tokens must name. */
  readonly clientId?: string;
  /** The address that a fetch would contact at this moment, if any. */
  contacts?(): string | undefined;
  /** Ends the login at its issuer and forgets it, where the method keeps one. Resolves with whether there was one. */
  logOut?(signal: AbortSignal): Promise<boolean | undefined>;
  /** Why the API server may have answered 401 to this credential, where the method can tell. */
  explainRefusal?(credential: Credential): Promise<KubecredError | undefined>;
  /** Where the credential comes from, to follow the word "from". Empty for one that is written inline. */
  describe(): string;
  /** How to get a credential that works, after a refusal or an expiry. Nothing if the method does not renew. */
  advise(failure?: KubecredError): Advice | undefined;
}

export interface MethodOptions {
  /** Milliseconds that a fetch may take. */
  readonly execTimeout?: number;
  /** A policy that applies beside kuberc's. It is asked before each run of a plugin. */
  readonly pluginPolicy?: () => PluginPolicy | undefined;
}

/** Returns nothing for a target that logs in another way. */
export type MethodResolver = (target: Target, host: Host, options: MethodOptions) => LoginMethod | undefined;

/** A key for plain data. Secrets count by their value, and where a setting was written does not count. */
export function keyOf(...parts: readonly unknown[]): string {
  const text = JSON.stringify(parts, function (this: Record<string, unknown>, key) {
    const value = this[key];
    if (value instanceof Secret) return value.reveal();
    return key === 'origin' ? undefined : value instanceof Map ? [...value] : value;
  });
  return createHash('sha256').update(text).digest('hex');
}

/** Most programs use one method, so the code of each is loaded at its first fetch. */
export function onDemand(load: () => Promise<CredentialSource>): CredentialSource {
  let source: Promise<CredentialSource> | undefined;
  return async (signal, context) => (await (source ??= load()))(signal, context);
}

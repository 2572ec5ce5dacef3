// The credentials layer turns a Target into what each request presents. A login method fetches credentials, and the
// cache decides when. The way in is `resolveMethod` and `createCredentials`, in methods.ts.
import { createHash } from 'node:crypto';
import type { KubecredError } from '../core/error.js';
import type { Host } from '../core/host.js';
import { Secret } from '../core/secret.js';
import type { ExecSpec, Target } from '../kubeconfig/target.js';
import type { Credential, CredentialSource } from './credential.js';
import type { PluginPolicy } from './exec/policy.js';

export interface Advice {
  /** In the form of an error's fix. */
  readonly fix: string;
}

/** Paths are absolute, follow the host's variables and the stanza's, and may not exist. */
export interface LoginFacts {
  /** The exec stanza that kubectl would run, also where kubecred does that work itself. */
  readonly stanza?: ExecSpec;
  /** The command that a fetch starts if it is installed. There is none for a login that is made in this process. */
  readonly program?: string;
  /** Which variables can change who this is. It is `all` for a plugin that kubecred does not know. */
  readonly variables: 'none' | 'all' | ((name: string) => boolean);
  /** The files that choose the account. A folder stands for the files directly in it. */
  readonly settings: readonly string[];
  /** The files and folders that hold the login, apart from the kubeconfig. */
  readonly stores: readonly string[];
  /** What a fetch in this process would contact at this moment: a URL, or the name of a service. */
  readonly address?: string;
  /** The audience that its tokens must name. */
  readonly audience?: string;
}

export interface ServiceReport {
  readonly summary: string;
  readonly evidence: readonly string[];
  /** What can make the API server refuse the service's tokens. */
  readonly warnings: readonly KubecredError[];
}

/** The built-in login that can do the work of a stanza's program. */
export interface StandIn {
  /** The program that is not installed, if one is not. */
  readonly missing?: string;
  /** For arguments that cannot be followed, the reason. */
  readonly login: LoginMethod | KubecredError;
  /** The arguments that make `kubecred` do the same, if they differ from the stanza's. */
  readonly args?: readonly string[];
  /** Whether a failed fetch means that only the real program can choose the identity. */
  declines(error: KubecredError): boolean;
}

/** What doctor asks of a method beyond a fetch. */
export interface LoginChecks {
  /** Tries what the next login needs of its service, without logging in. Rejects with the fault. */
  service?(signal: AbortSignal): Promise<ServiceReport | undefined>;
  /** What in the credential may be the reason for this answer of the API server. */
  claims?(credential: Credential, status: 401 | 403): Promise<readonly KubecredError[]>;
  standIn?(): StandIn;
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
  /** Whether another program has replaced the stored login since the last fetch. Asked at each request, so it must be cheap. */
  readonly isOutdated?: () => boolean;
  /** What it runs, reads and contacts. Asking runs and opens nothing. */
  facts(): LoginFacts;
  readonly checks?: LoginChecks;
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

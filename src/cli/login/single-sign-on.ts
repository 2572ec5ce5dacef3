// The contexts whose login kubecred itself makes and stores, and which of them share one.
import { existsSync } from 'node:fs';
import type { ConnectOptions } from '../../client/options.js';
import { amend, hasCode, ignoring } from '../../core/error.js';
import { ifPossible } from '../../core/files.js';
import type { Host } from '../../core/host.js';
import { ownArgs } from '../../credentials/built-in/get-token.js';
import { stanzaHost } from '../../credentials/built-in/stanza.js';
import type { Credential } from '../../credentials/credential.js';
import { resolveMethod } from '../../credentials/methods.js';
import { argsOfGetToken, parseOidcArgs } from '../../credentials/oidc/flags.js';
import { explainRefusedJwt } from '../../credentials/oidc/refused.js';
import type { OidcSettings } from '../../credentials/oidc/settings.js';
import { openStore } from '../../credentials/oidc/store.js';
import { locateLogin } from '../../credentials/oidc/store-path.js';
import { loadOriginals, originalPaths } from '../../gateway/sources.js';
import { type Kubeconfig, loadKubeconfig } from '../../kubeconfig/load.js';
import { resolveTarget } from '../../kubeconfig/resolve.js';
import type { ExecSpec, Target } from '../../kubeconfig/target.js';
import { type AcceptedLogin, verifyLogin } from './identity.js';

export interface SingleSignOn {
  readonly target: Target;
  readonly exec: ExecSpec;
  readonly settings: OidcSettings;
  /** With the stanza's variables. */
  readonly host: Host;
  /** The file of the stanza's login, if that is stored. */
  readonly file?: string;
  /** The stanza's `kubecred` is another program than this one. */
  readonly isWrapped: boolean;
}

/** Nothing for a target that logs in another way. `flags` follow those of the stanza, and so replace them. */
export function findSingleSignOn(target: Target, shell: Host, flags: readonly string[] = []): SingleSignOn | undefined {
  const { exec } = target.auth;
  if (!exec) return undefined;
  const isWrapped = resolveMethod(target, shell).name !== 'oidc';
  const args = ownArgs(exec) ?? (isWrapped ? undefined : argsOfGetToken(exec.args.map((arg) => arg.reveal())));
  const usual = args && ifPossible(() => parseOidcArgs(args));
  if (!usual) return undefined;
  const host = stanzaHost(shell, exec);
  // A stored login shows that the program, such as a package manager's shim, passes the arguments on to kubecred.
  if (isWrapped && flags.length === 0 && !existsSync(locateLogin(usual, host) ?? '')) return undefined;
  const settings = flags.length > 0 ? parseOidcArgs([...args, ...flags]) : usual;
  return { target, exec, settings, host, file: locateLogin(usual, host), isWrapped };
}

/** Every context that is not broken. */
export function targetsOf(config: Kubeconfig, host: Host): Target[] {
  return [...config.contexts.keys()].flatMap(
    (context) => ifPossible(() => resolveTarget(config, { context }, host)) ?? [],
  );
}

/** The user's own kubeconfig, also in a shell that points at a gateway. It need not exist. */
export async function loadOwnKubeconfig({ kubeconfig }: ConnectOptions, host: Host): Promise<Kubeconfig> {
  const config = await loadKubeconfig({ kubeconfig }, host).catch(ignoring('kubeconfig-not-found'));
  return loadOriginals(config ? originalPaths(config) : []);
}

/** The contexts that have the same stored login: in the user's kubeconfig, and in any other that has logged in to it. */
export async function findSharers(
  { settings, host, file }: SingleSignOn,
  own: Kubeconfig,
  shell: Host,
): Promise<Target[]> {
  const recorded = ifPossible(() => openStore(settings, host).read().kubeconfigs) ?? [];
  const others = recorded.filter((path) => !own.location.paths.includes(path));
  const configs = await Promise.all(others.map((path) => loadOriginals([path]).catch(() => [])));
  const targets = [own, ...configs.flat()].flatMap((config) => targetsOf(config, shell));
  return targets.filter((target) => file && findSingleSignOn(target, shell)?.file === file);
}

/** Asks the API server whose token this is. A refusal starts no refresh and no other login. */
export async function proveToken(
  target: Target,
  { token, expiresAt }: Credential,
  host: Host,
  options: ConnectOptions,
  signal: AbortSignal,
): Promise<AcceptedLogin> {
  const { impersonation, origin } = target.auth;
  try {
    return {
      ...(await verifyLogin({ ...target, auth: { token, impersonation, origin } }, host, options, signal)),
      expiresAt,
    };
  } catch (error) {
    const explained = hasCode(error, 'unauthorized') && token && explainRefusedJwt(token.reveal());
    throw explained ? amend(explained, { status: 401 }) : error;
  }
}

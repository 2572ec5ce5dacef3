// The logins that kubecred does itself. A stanza that runs `kubecred get-token` is served in this process (here), and
// so is one whose plugin is not installed (stand-in.ts).
import { amend, KubecredError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import type { ExecSpec } from '../../kubeconfig/target.js';
import { NO_ACCOUNT } from '../accounts.js';
import { eksMethod } from '../eks/method.js';
import { type EksSettings, isEksCall, parseEksArgs } from '../eks/settings.js';
import { programName, stanzaEnv } from '../exec/call.js';
import { keyOf, type LoginMethod, type MethodOptions, type MethodResolver } from '../method.js';
import { oidcMethod } from '../oidc/method.js';
import { argsOfGetToken, type OidcSettings, parseOidcArgs } from '../oidc/settings.js';

/** What the arguments of `get-token` ask for. */
export type BuiltIn =
  | { readonly kind: 'oidc'; readonly settings: OidcSettings; readonly args: readonly string[] }
  | { readonly kind: 'eks'; readonly settings: EksSettings };

export function parseBuiltIn(args: readonly string[]): BuiltIn {
  return isEksCall(args)
    ? { kind: 'eks', settings: parseEksArgs(args) }
    : { kind: 'oidc', settings: parseOidcArgs(args), args };
}

export function builtInMethod(login: BuiltIn, host: Host, options: MethodOptions = {}): LoginMethod {
  return login.kind === 'eks'
    ? eksMethod(login.settings, host, options)
    : oidcMethod(login.settings, login.args, host, options);
}

/** The host as the stanza's program would see it. */
export function stanzaHost(host: Host, exec: ExecSpec): Host {
  return {
    ...host,
    get env(): Host['env'] {
      return stanzaEnv(exec, host);
    },
    // Asked at each login: under `run`, the terminal passes to the command.
    get interactive(): boolean {
      return exec.interactiveMode !== 'Never' && host.interactive;
    },
  };
}

/** A built-in login in the place of a stanza's program: with its environment, its policy and its line in errors. */
export function stanzaMethod(login: BuiltIn, exec: ExecSpec, host: Host, options: MethodOptions): LoginMethod {
  const method = builtInMethod(login, stanzaHost(host, exec), options);
  const guarded = async <T>(work: () => Promise<T>): Promise<T> => {
    await (await import('../exec/policy.js')).checkPluginPolicy(exec.command, host, options.pluginPolicy?.());
    return work().catch((error: unknown) => {
      throw error instanceof KubecredError && !error.origin ? amend(error, { origin: exec.origin }) : error;
    });
  };
  const { source } = method;
  const logOut = method.logOut?.bind(method);
  return {
    ...method,
    key: keyOf(method.key, exec.env),
    call: () => ({ spec: exec }),
    facts: () => ({ ...method.facts(), stanza: exec }),
    source: (signal, context) => guarded(() => source(signal, context)),
    logOut: logOut && ((signal) => guarded(() => logOut(signal))),
  };
}

export function orError<T>(parse: () => T): T | KubecredError {
  try {
    return parse();
  } catch (error) {
    if (error instanceof KubecredError) return error;
    throw error;
  }
}

/** What a stanza asks of `kubecred get-token`. For arguments that are not valid, the error. */
export function parseOwnStanza({ command, args }: ExecSpec): BuiltIn | KubecredError | undefined {
  const words = args.map((arg) => arg.reveal());
  const name = programName(command);
  // Where kubecred is not on PATH, `login` writes the path of its script.
  const isOwn = name === 'kubecred' || name === 'kubectl-cred' || (name === 'main.js' && command === process.argv[1]);
  const own = isOwn
    ? argsOfGetToken(words)
    : name === 'kubectl' && words[0] === 'cred' && argsOfGetToken(words.slice(1));
  return own ? orError(() => parseBuiltIn(own)) : undefined;
}

/** A stanza that runs `kubecred get-token`. No second process is started. */
export const getTokenMethod: MethodResolver = ({ auth: { exec } }, host, options) => {
  const login = exec && parseOwnStanza(exec);
  if (!exec || !login) return undefined;
  if (!(login instanceof KubecredError)) return stanzaMethod(login, exec, host, options);
  // Arguments that are not valid fail the fetch, as they would fail the program.
  return {
    name: 'exec',
    source: () => Promise.reject(amend(login, { origin: exec.origin })),
    key: keyOf('exec', exec),
    interaction: 'never',
    renewal: 'login',
    facts: () => ({ ...NO_ACCOUNT, stanza: exec }),
    describe: () => 'kubecred get-token',
    advise: () => ({ fix: login.fix }),
  };
};

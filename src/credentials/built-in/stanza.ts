// How a built-in login takes the place of a stanza's program, whether that is kubecred or a plugin.
import { amend, KubecredError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import type { ExecSpec } from '../../kubeconfig/target.js';
import { stanzaEnv } from '../exec/call.js';
import { keyOf, type LoginFacts, type LoginMethod, type MethodOptions } from '../method.js';
import { type BuiltIn, builtInMethod } from './logins.js';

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

/** Either may make the next fetch, so what one of them reads counts. */
export function joinFacts(real: LoginFacts, own: LoginFacts): LoginFacts {
  const reads = ({ variables }: LoginFacts, name: string): boolean =>
    typeof variables === 'function' ? variables(name) : variables === 'all';
  return {
    ...real,
    variables: real.variables === 'all' ? 'all' : (name) => reads(real, name) || reads(own, name),
    settings: [...new Set([...real.settings, ...own.settings])],
    stores: [...new Set([...real.stores, ...own.stores])],
    audience: own.audience,
  };
}

import { amend, hasCode, KubecredError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { quote } from '../../core/text.js';
import type { ExecSpec } from '../../kubeconfig/target.js';
import { formatEksArgs, parseAuthenticatorArgs, parseAwsArgs } from '../eks/settings.js';
import { programName } from '../exec/call.js';
import { findCommand } from '../exec/find-command.js';
import { execMethod } from '../exec/method.js';
import type { LoginFacts, LoginMethod, MethodResolver } from '../method.js';
import { argsOfGetToken, parseOidcArgs } from '../oidc/settings.js';
import { type BuiltIn, orError, stanzaHost, stanzaMethod } from './get-token.js';

/** Whether there is no identity that the real program is sure to choose, so that it has to be installed after all. */
function cannotStandIn(error: unknown): error is KubecredError {
  return hasCode(error, 'eks-credentials-missing', 'eks-unsupported');
}

/** The built-in login that does the work of a stanza's program, or why its arguments cannot be followed. */
function parseStandIn(exec: ExecSpec, host: Host): BuiltIn | KubecredError | undefined {
  const args = exec.args.map((arg) => arg.reveal());
  const name = programName(exec.command);
  if (name === 'aws' && args.includes('eks') && args.includes('get-token')) {
    return orError(() => ({ kind: 'eks', settings: parseAwsArgs(args) }));
  }
  if (name === 'aws-iam-authenticator' && args.includes('token')) {
    return orError(() => ({ kind: 'eks', settings: parseAuthenticatorArgs(args, stanzaHost(host, exec)) }));
  }
  const isKubelogin =
    name === 'kubectl' ? args[0] === 'oidc-login' : name === 'kubelogin' || name === 'kubectl-oidc_login';
  const own = isKubelogin && argsOfGetToken(args);
  // Azure's kubelogin is another program, and has no such flag.
  if (!own || !own.some((arg) => /^--oidc-issuer-url(?:=|$)/.test(arg))) return undefined;
  return orError(() => ({ kind: 'oidc', settings: parseOidcArgs(own), args: own }));
}

/** The program that a stanza needs and that is not installed, if there is one. */
function missingProgram(exec: ExecSpec, host: Host): string | undefined {
  if (!findCommand(exec.command, host)) return exec.command;
  const isKrew = programName(exec.command) === 'kubectl';
  return isKrew && !findCommand('kubectl-oidc_login', stanzaHost(host, exec)) ? 'kubectl-oidc_login' : undefined;
}

/** kubelogin's arguments stay as they are, since `get-token` takes them all. */
function rewrittenArgs(login: BuiltIn | KubecredError): string[] | undefined {
  if (login instanceof KubecredError || login.kind === 'oidc') return undefined;
  return ['get-token', ...formatEksArgs(login.settings)];
}

/** Either may make the next fetch, so what one of them reads counts. */
function joinFacts(real: LoginFacts, own: LoginFacts): LoginFacts {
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

/** A stanza of a plugin whose work kubecred can do. Each fetch runs the real program if that is installed. */
export const standInMethod: MethodResolver = (target, host, options) => {
  const { exec } = target.auth;
  const login = exec && parseStandIn(exec, host);
  const real = login && execMethod(target, host, options);
  if (!exec || !login || !real) return undefined;
  const own = login instanceof KubecredError ? login : stanzaMethod(login, exec, host, options);
  const inUse = (): LoginMethod => (own instanceof KubecredError || !missingProgram(exec, host) ? real : own);

  const source: LoginMethod['source'] = async (signal, context) => {
    const missing = missingProgram(exec, host);
    if (!missing) return real.source(signal, context);
    const giveUp = (reason: KubecredError): ReturnType<LoginMethod['source']> =>
      real.source(signal, context).catch((error: unknown) => {
        const evidence = [`kubecred cannot stand in for it: ${reason.message}`];
        throw hasCode(error, 'exec-not-found', 'exec-failed') ? amend(error, { evidence }) : error;
      });
    if (own instanceof KubecredError) return giveUp(own);
    host.onEvent?.({ step: 'credential', message: `${quote(missing)} is not installed, so kubecred stands in for it` });
    return own
      .source(signal, context)
      .catch((error: unknown) => (cannotStandIn(error) ? giveUp(error) : Promise.reject(error)));
  };
  return {
    ...real,
    source,
    get name(): string {
      return inUse().name;
    },
    isOutdated: own instanceof KubecredError ? undefined : own.isOutdated,
    facts: () => (own instanceof KubecredError ? real.facts() : joinFacts(real.facts(), own.facts())),
    checks: {
      service: async (signal) => inUse().checks?.service?.(signal),
      claims: async (credential, status) => inUse().checks?.claims?.(credential, status) ?? [],
      standIn: () => ({
        missing: missingProgram(exec, host),
        login: own,
        args: rewrittenArgs(login),
        declines: cannotStandIn,
      }),
    },
    logOut: async (signal) => inUse().logOut?.(signal),
    explainRefusal: async (credential) => inUse().explainRefusal?.(credential),
    describe: () => (inUse() === real ? real.describe() : `${inUse().describe()}, in place of ${real.describe()}`),
    advise: (failure) => inUse().advise(failure),
  };
};

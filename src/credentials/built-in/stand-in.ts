import { amend, hasCode, KubecredError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { quote } from '../../core/text.js';
import type { ExecSpec } from '../../kubeconfig/target.js';
import { programName } from '../exec/call.js';
import { findCommand } from '../exec/find-command.js';
import { execMethod } from '../exec/method.js';
import type { LoginMethod, MethodResolver } from '../method.js';
import { findReplacement } from './plugins.js';
import { joinFacts, stanzaHost, stanzaMethod } from './stanza.js';

/** Whether there is no identity that the real program is sure to choose, so that it has to be installed after all. */
function cannotStandIn(error: unknown): error is KubecredError {
  return hasCode(error, 'eks-credentials-missing', 'eks-unsupported', 'cloud-credentials-missing', 'cloud-unsupported');
}

/** The program that a stanza needs and that is not installed, if there is one. */
function missingProgram(exec: ExecSpec, host: Host): string | undefined {
  if (!findCommand(exec.command, host)) return exec.command;
  const isKrew = programName(exec.command) === 'kubectl';
  return isKrew && !findCommand('kubectl-oidc_login', stanzaHost(host, exec)) ? 'kubectl-oidc_login' : undefined;
}

/** A stanza of a plugin whose work kubecred can do. Each fetch runs the real program if that is installed. */
export const standInMethod: MethodResolver = (target, host, options) => {
  const { exec } = target.auth;
  const replacement = exec && findReplacement(exec, stanzaHost(host, exec));
  const real = replacement && execMethod(target, host, options);
  if (!exec || !replacement || !real) return undefined;
  const { login, flags } = replacement;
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
        args: flags && ['get-token', ...flags],
        declines: cannotStandIn,
      }),
    },
    logOut: async (signal) => inUse().logOut?.(signal),
    explainRefusal: async (credential) => inUse().explainRefusal?.(credential),
    describe: () => (inUse() === real ? real.describe() : `${inUse().describe()}, in place of ${real.describe()}`),
    advise: (failure) => inUse().advise(failure),
  };
};

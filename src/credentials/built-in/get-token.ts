// A stanza that runs `kubecred get-token` is served in this process (here), and so is one whose plugin is not installed
// (stand-in.ts).
import { amend, KubecredError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import type { ExecSpec } from '../../kubeconfig/target.js';
import { NO_ACCOUNT } from '../accounts.js';
import { programName } from '../exec/call.js';
import { findCommand } from '../exec/find-command.js';
import { execMethod } from '../exec/method.js';
import { keyOf, type MethodResolver } from '../method.js';
import { argsOfGetToken } from '../oidc/flags.js';
import { parseBuiltIn } from './logins.js';
import { joinFacts, orError, stanzaHost, stanzaMethod } from './stanza.js';
import { isThisProgram } from './this-program.js';

/** The arguments after `get-token`, if the stanza is written as a call of kubecred. */
export function ownArgs({ command, args }: ExecSpec): readonly string[] | undefined {
  const words = args.map((arg) => arg.reveal());
  const name = programName(command);
  if (name === 'kubectl') return words[0] === 'cred' ? argsOfGetToken(words.slice(1)) : undefined;
  // Where kubecred is not on PATH, `login` writes the path of its script.
  const isOwn = name === 'kubecred' || name === 'kubectl-cred' || (name === 'main.js' && isThisProgram(command));
  return isOwn ? argsOfGetToken(words) : undefined;
}

/** Whether kubectl would start something that is not sure to be this program, such as a wrapper that sets a profile. */
function runsAnotherProgram(exec: ExecSpec, host: Host): boolean {
  const found = findCommand(exec.command, host);
  if (!found) return false;
  if (programName(exec.command) === 'kubectl') return findCommand('kubectl-cred', stanzaHost(host, exec)) !== undefined;
  return found.state !== 'runnable' || !isThisProgram(found.file);
}

/** A stanza that runs `kubecred get-token`. No second process is started if that is this program, or is not installed. */
export const getTokenMethod: MethodResolver = (target, host, options) => {
  const { exec } = target.auth;
  const args = exec && ownArgs(exec);
  if (!exec || !args) return undefined;
  const login = orError(() => parseBuiltIn(args));
  const real = runsAnotherProgram(exec, host) ? execMethod(target, host, options) : undefined;
  if (!(login instanceof KubecredError)) {
    const own = stanzaMethod(login, exec, host, options);
    // A wrapper, or a package manager's shim, most likely keeps its login where kubecred does.
    return real ? { ...real, facts: () => joinFacts(real.facts(), own.facts()), logOut: own.logOut?.bind(own) } : own;
  }
  if (real) return real;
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

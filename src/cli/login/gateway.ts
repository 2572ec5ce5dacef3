// `login` and `logout` for a context that leads to a gateway.
import type { ConnectOptions } from '../../client/options.js';
import { createSession } from '../../client/session.js';
import type { Host } from '../../core/host.js';
import { quote } from '../../core/text.js';
import { isInAgentFolder } from '../../gateway/agent/source-sets.js';
import { locateAgent } from '../../gateway/agent/state.js';
import { flagForOneContext } from '../../gateway/contexts.js';
import { askGateway } from '../../gateway/control/caller.js';
import { type Original, resolveOriginal } from '../../gateway/sources.js';
import { loadKubeconfig } from '../../kubeconfig/load.js';
import { findGateway } from '../../kubeconfig/marker.js';
import { resolveTarget } from '../../kubeconfig/resolve.js';
import { note } from '../output.js';
import { proveThroughGateway, reportLogin } from './identity.js';

export type ChosenLogin = Original & {
  /** Set if the target is a gateway that has to log in and out by itself. */
  readonly viaGateway?: boolean;
};

/**
 * A shell of the agent logs in at its own terminal, whatever its limits, and the agent takes the result. Any other
 * holder of a gateway's kubeconfig may have no access to the login, or another one than the gateway has.
 */
export async function chooseLogin(options: ConnectOptions, shell: Host): Promise<ChosenLogin> {
  const config = await loadKubeconfig(options, shell);
  const gateway = findGateway(config, options);
  if (!gateway || flagForOneContext(options)) return resolveOriginal(config, options, shell);
  const isShell = gateway.marker.by === 'agent' && isInAgentFolder(gateway.cluster.file, locateAgent(shell));
  if (isShell) return resolveOriginal(config, options, shell, { allowsLimited: true });
  return { config, target: resolveTarget(config, options, shell), host: shell, viaGateway: true };
}

export async function logInViaGateway(
  { target, host }: Original,
  options: ConnectOptions,
  signal: AbortSignal,
): Promise<void> {
  const session = createSession(target, host);
  await askGateway(session, signal)('login', {}).finally(() => session.close());
  reportLogin(target.context, await proveThroughGateway(target, host, options, signal), host);
}

export async function logOutViaGateway({ target, host }: Original, signal: AbortSignal): Promise<void> {
  const session = createSession(target, host);
  const { hadLogin } = await askGateway(session, signal)('logout', {}).finally(() => session.close());
  const context = quote(target.context);
  if (hadLogin === undefined) return note(`kubecred stores no login for ${context}, so its credential stays valid.`);
  note(
    hadLogin
      ? `Logged out of ${context}, and of every context that shares its login.`
      : `You were not logged in to ${context}.`,
  );
}

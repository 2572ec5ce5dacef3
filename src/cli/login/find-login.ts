import type { Host } from '../../core/host.js';
import { resolveMethod } from '../../credentials/methods.js';
import { flagForOneContext } from '../../gateway/contexts.js';
import type { GatewayLogin } from '../../gateway/control/caller.js';
import { resolveOriginal } from '../../gateway/sources.js';
import { loadKubeconfig } from '../../kubeconfig/load.js';
import { findGateway } from '../../kubeconfig/marker.js';
import { resolveTarget } from '../../kubeconfig/resolve.js';
import type { CliOptions } from '../flags.js';
import { type AcceptedLogin, verifyLogin, proveThroughGateway } from './identity.js';

/** Who the server takes the caller for, by the way that kubectl would go. */
export async function findLogin(
  options: CliOptions,
  shell: Host,
  signal: AbortSignal,
): Promise<AcceptedLogin & { context: string; login: GatewayLogin }> {
  const config = await loadKubeconfig(options, shell);
  if (findGateway(config, options) && !flagForOneContext(options)) {
    const target = resolveTarget(config, options, shell);
    return { context: target.context, ...(await proveThroughGateway(target, shell, options, signal)) };
  }
  const { target, host } = await resolveOriginal(config, options, shell);
  const method = resolveMethod(target, host, options);
  const login = { server: target.endpoint.server, method: method.name, source: method.describe(), limits: [] };
  return { context: target.context, login, ...(await verifyLogin(target, host, options, signal)) };
}

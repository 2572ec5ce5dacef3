import { checkFiles } from '../../client/session.js';
import { toKubecredError } from '../../core/error.js';
import type { Target } from '../../kubeconfig/target.js';
import { type ContextSpec, formatKubeconfig } from '../../kubeconfig/write.js';
import { createLoopbackCertificate, loadLoopbackCertificate } from '../certificate.js';
import { gatewayContext, overridesLogin, targetOf } from '../contexts.js';
import { markCluster, parseMarker, resolveUpstream } from '../../kubeconfig/marker.js';
import { stablePorts } from '../ports.js';
import { locateStateFolder, writePrivate } from '../private-files.js';
import { createSeed, grantSecret, isSameSecret } from '../secrets.js';
import { createGateway } from '../server.js';
import { createUpstreams, type Upstreams } from '../upstreams.js';
import type { RunPlan, Supply } from './plan.js';

/** An interactive login uses the terminal before the command starts. Any other waits for the first request. */
async function prepareLogin(target: Target, upstreams: Upstreams, plan: RunPlan, signal: AbortSignal): Promise<void> {
  const { session, release } = upstreams.borrow(target);
  release();
  if (plan.offers.length === 1) await checkFiles(session);
  if (session.method.interaction === 'never' || !plan.host.interactive) return;
  await session.credentials.get(signal).catch((error: unknown) => {
    signal.throwIfAborted();
    plan.onProblem(toKubecredError(error));
  });
}

/** Starts a gateway, and writes the kubeconfig that leads to it. */
export async function supplyGateway(plan: RunPlan, signal: AbortSignal): Promise<Supply> {
  const { offers, current, config, host, options } = plan;
  const stateFolder = locateStateFolder(host);
  // With a read-only home, each run creates its own certificate.
  const certificate = await loadLoopbackCertificate(stateFolder, signal).catch(() => createLoopbackCertificate());
  const upstreams = createUpstreams(host, options.execTimeout);
  const gateway = createGateway({
    certificate,
    upstreams,
    requestTimeout: options.requestTimeout,
    terminalFix: () =>
      'Start the command again from a terminal, with this context selected: its plugin runs first. Or use kubecred agent.',
  });
  const close = (): Promise<void> => {
    gateway.close();
    return upstreams.close();
  };
  try {
    const seed = createSeed();
    const contexts: ContextSpec[] = [];
    for (const offer of offers) {
      const target = targetOf(offer);
      if (target && offer.name === current) await prepareLogin(target, upstreams, plan, signal);
      const cluster = config.clusters.get(target?.cluster ?? '');
      const endpoint = target && resolveUpstream(target.endpoint, cluster);
      const server = endpoint?.server ?? '';
      const secret = grantSecret(seed, offer.name, server);
      const { port } = await gateway.listen(stablePorts('run', stateFolder, offer.name, server), async (given) =>
        isSameSecret(given, secret) ? { context: offer.name, target: offer.target } : undefined,
      );
      const overridden = overridesLogin(options) || (cluster && parseMarker(cluster)?.overridden);
      const extensions = markCluster(endpoint, {
        by: 'run',
        sources: plan.sources,
        overridden,
        cluster: (cluster && parseMarker(cluster)?.cluster) ?? target?.cluster,
      });
      contexts.push(gatewayContext(offer, { port, ca: certificate.ca, secret, extensions }));
    }
    writePrivate(plan.file, formatKubeconfig(contexts, current));
    // By then the command has been started, and loads meanwhile.
    setImmediate(() => gateway.warmUp());
    return { close };
  } catch (error) {
    await close();
    throw error;
  }
}

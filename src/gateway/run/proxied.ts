import { checkFiles } from '../../client/session.js';
import { KubecredError, toKubecredError } from '../../core/error.js';
import { locateStateFolder } from '../../credentials/state-folder.js';
import type { Target } from '../../kubeconfig/target.js';
import { type ContextSpec, formatKubeconfig } from '../../kubeconfig/write.js';
import { createLoopbackCertificate, loadLoopbackCertificate } from '../certificate.js';
import { overridesLogin, targetOf } from '../contexts.js';
import { findGateway, markCluster, resolveUpstream } from '../../kubeconfig/marker.js';
import { LOOPBACK, stablePorts } from '../ports.js';
import { createSeed, type FindGrant, grantEntries, grantSecret, isSameSecret } from '../grants.js';
import { createGateway, type Gateway } from '../server.js';
import { createUpstreams, type Upstreams } from '../upstreams.js';
import type { RunPlan, Supply } from './plan.js';

/** An interactive login uses the terminal before the command starts. Any other waits for the first request. */
async function prepareLogin(target: Target, upstreams: Upstreams, plan: RunPlan, signal: AbortSignal): Promise<void> {
  const { upstream, release } = upstreams.borrow(target);
  const { session } = upstream;
  release();
  if (plan.offers.length === 1) await checkFiles(session);
  if (session.method.interaction === 'never' || !plan.host.interactive) return;
  await session.credentials.get(signal).catch((error: unknown) => {
    signal.throwIfAborted();
    plan.onProblem(toKubecredError(error));
  });
}

/** Returns the port. One that the user chose is never exchanged for another. */
async function listenFor(
  gateway: Gateway,
  ports: readonly number[],
  findGrant: FindGrant,
  { listen }: RunPlan,
): Promise<number> {
  const { port } = await gateway.listen(listen?.port ? [listen.port] : ports, findGrant, listen?.address);
  if (!listen?.port || port === listen.port) return port;
  throw new KubecredError('gateway-cannot-listen', `cannot listen on port ${listen.port} of ${listen.address}`, {
    fix: 'The port is in use, or needs root. Choose another, or leave it out.',
  });
}

/** Starts a gateway, and writes the kubeconfig that leads to it. */
export async function supplyGateway(plan: RunPlan, signal: AbortSignal): Promise<Supply> {
  const { offers, current, config, host, options, holder, observers, listen, onProblem } = plan;
  const stateFolder = locateStateFolder(host);
  // With a read-only home, each run creates its own certificate.
  const certificate = listen
    ? await createLoopbackCertificate(listen.names)
    : await loadLoopbackCertificate(stateFolder, signal).catch(() => createLoopbackCertificate());
  const upstreams = createUpstreams(host, options.execTimeout);
  const gateway = createGateway({
    certificate,
    host,
    upstreams,
    observers,
    onProblem,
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
      const outer = target && findGateway(config, { ...options, context: target.context })?.marker;
      const grant = { holder, context: offer.name, server, target: offer.target, isNested: outer !== undefined };
      const findGrant: FindGrant = async (given) => (isSameSecret(given, secret) ? grant : undefined);
      const port = await listenFor(gateway, stablePorts('run', stateFolder, offer.name, server), findGrant, plan);
      const url = `https://${listen?.host ?? LOOPBACK}:${port}`;
      const extensions = markCluster(endpoint, {
        by: 'run',
        sources: plan.sources,
        // With a policy too, an inner `run --files` must not go back to the original login.
        overridden: overridesLogin(options) || holder.policy !== undefined || outer?.overridden,
        cluster: outer?.cluster ?? target?.cluster,
        gateway: listen && url,
      });
      contexts.push(grantEntries(offer, { url, ca: certificate.ca, secret, extensions }));
    }
    plan.folder.write('config', formatKubeconfig(contexts, current));
    // By then the command has been started, and loads meanwhile.
    setImmediate(() => gateway.warmUp());
    return { close };
  } catch (error) {
    await close();
    throw error;
  }
}

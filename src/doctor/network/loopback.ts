import { commandFor } from '../../core/shell-command.js';
import { isLocal } from '../../kube/advertise.js';
import { copiesAnywhere } from '../credential/copies.js';
import { setCluster } from '../evidence/commands.js';
import { placesOf } from '../evidence/environment.js';
import type { Explanation } from '../evidence/explanation.js';
import { withAddress } from '../evidence/server.js';
import type { RouteEvidence } from './address.js';

function fromContainer({ state, route, provider }: RouteEvidence): string {
  const network =
    provider?.name === 'kind'
      ? `Or start it with --network kind, and give it the kubeconfig that this prints on the host:\n  ${commandFor(state.host, 'kind', 'get', 'kubeconfig', '--internal', `--name=${provider.cluster}`)}`
      : `Or name the host, which Docker Desktop calls host.docker.internal:\n${setCluster(state, 'server', withAddress(route.endpoint.server, { hostname: 'host.docker.internal' }))}`;
  return `If the cluster runs on the host, start this container with --network host. ${network}`;
}

/** Whose loopback the address was meant for: it names another machine in every container, pod and ssh session. */
export function closedLoopback(evidence: RouteEvidence): Explanation | undefined {
  const { state, route, provider } = evidence;
  if (route.proxy || !isLocal(route.endpoint.server)) return undefined;
  const places = placesOf(state.host);
  const seen = places.map((place) => place.evidence);
  const isInstalled = provider?.tool && copiesAnywhere(provider.tool, state.host).length > 0;
  if (!route.secure && [8001, 8080].includes(route.port)) {
    return {
      cause: 'that is the usual address of kubectl proxy',
      fix: `Start the proxy, with a context that leads to the cluster. Or put the API server's own address in server.`,
      isGuess: true,
    };
  }
  if (isInstalled && provider.start)
    return { cause: `this ${provider.name} cluster is not running`, evidence: seen, fix: provider.start };
  if (provider?.name === 'k3s' || provider?.name === 'rke2') {
    return {
      cause: `this kubeconfig was copied from a ${provider.name} server`,
      evidence: [`Its CA is that of ${provider.name}, which writes 127.0.0.1 and is not installed here`, ...seen],
      fix: `Replace SERVER with the address of that machine:\n${setCluster(state, 'server', `https://SERVER:${route.port}`)}`,
    };
  }
  const elsewhere = provider?.tool ? [`The kubeconfig is for ${provider.name}, which is not installed here`] : [];
  const common = { evidence: [...seen, ...elsewhere], isGuess: !provider };
  const orStart = provider ? '' : '\nIf the cluster or a tunnel to it is meant to run here, start it.';
  switch (places.find(({ kind }) => kind !== 'ci')?.kind ?? places[0]?.kind) {
    case 'pod':
      return {
        ...common,
        cause: "loopback here is the pod's own",
        fix: `For the cluster that runs this pod, use no kubeconfig, and the pod's service account applies. For another cluster, put its own address in server.${orStart}`,
      };
    case 'container':
      return { ...common, cause: "loopback here is the container's own", fix: fromContainer(evidence) + orStart };
    case 'wsl':
      return {
        ...common,
        cause: 'loopback in WSL 2 is not that of Windows',
        fix: `If the cluster runs on Windows, start it, and turn on WSL integration for this distribution in Docker Desktop. Or set networkingMode=mirrored under [wsl2] in .wslconfig, and restart WSL.${orStart}`,
        isGuess: true,
      };
    case 'ssh':
      return {
        ...common,
        cause: 'loopback here is that of the remote machine',
        fix: `If the cluster runs on your own machine, forward its port when you connect:\n  ssh -R ${route.port}:127.0.0.1:${route.port} HOST${orStart}`,
      };
    case 'ci':
      return {
        ...common,
        cause: "loopback here is the CI runner's own",
        fix: `A kubeconfig from your own machine does not work there. Create the cluster in this job, or use one with an address that the runner can reach.${orStart}`,
      };
    default:
      if (provider?.tool)
        return {
          ...common,
          cause: 'this kubeconfig is from another machine',
          fix: "Put that machine's address in server, or open a tunnel to it.",
          isGuess: true,
        };
      return provider?.start ? { cause: `${provider.name} is not serving Kubernetes`, fix: provider.start } : undefined;
  }
}

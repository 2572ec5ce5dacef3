import { BlockList, isIPv4 } from 'node:net';
import type { KubecredError } from '../../core/error.js';
import { envOf } from '../../core/host.js';
import { Secret } from '../../core/secret.js';
import { setVariable, variableWord } from '../../core/shell-command.js';
import { formatAddress, isLoopback } from '../../transport/address.js';
import { isEditable, kubectlConfig, setCluster } from '../evidence/commands.js';
import { placeOf, variableSet } from '../evidence/environment.js';
import type { Explainer, Explanation } from '../evidence/explanation.js';
import { explain } from '../evidence/explain.js';
import { withAddress } from '../evidence/server.js';
import { tryHandshake } from '../evidence/session.js';
import type { Result } from '../result.js';
import { gather, needlessProxy, type RouteEvidence, type RouteState, wrongPort } from './address.js';
import { closedLoopback } from './loopback.js';

const PRIVATE = new BlockList();
PRIVATE.addSubnet('10.0.0.0', 8);
PRIVATE.addSubnet('172.16.0.0', 12);
PRIVATE.addSubnet('192.168.0.0', 16);
PRIVATE.addSubnet('100.64.0.0', 10);

/** The value of the variable is never printed, since it can hold a password. */
function useProxy(state: RouteState, variable: string): string {
  const { cluster } = state.selection;
  if (!cluster || !isEditable(state))
    return `Use a kubeconfig whose cluster has the value of ${variable} as its proxy-url.`;
  return `Set proxy-url, which applies to every address:\n${kubectlConfig(state, cluster.file, 'set-cluster', cluster.name)} --proxy-url=${variableWord(state.host, variable)}`;
}

async function proxyWithoutTls({ error, state, route: { proxy } }: RouteEvidence): Promise<Explanation | undefined> {
  if (error.code !== 'proxy-unreachable' || proxy?.scheme !== 'https') return undefined;
  const plain = `http://${formatAddress(proxy)}`;
  // The proxy's password, if it has one, is not sent.
  const works = await tryHandshake(state, { proxyUrl: new Secret(plain), insecure: true });
  if (!works) return undefined;
  const { cluster } = state.selection;
  const command =
    proxy.source !== 'proxy-url'
      ? `  ${setVariable(state.host, proxy.source, plain)}`
      : cluster &&
        isEditable(state) &&
        kubectlConfig(state, cluster.file, 'set-cluster', cluster.name, `--proxy-url=${plain}`);
  return {
    cause: 'it does not speak TLS',
    // The plain address has no password, so a proxy that wants one cannot be tried.
    adjustment: proxy.login ? undefined : { what: plain, endpoint: { proxyUrl: new Secret(plain) } },
    evidence: [`As ${plain} it connects to the server. The scheme is that of the proxy, not of the server behind it`],
    fix: `Write http:// in ${proxy.source}${command && !proxy.login ? `:\n${command}` : '.'}`,
  };
}

async function unusedProxy({ state, route }: RouteEvidence): Promise<Explanation | undefined> {
  const { host } = state;
  const name = ['HTTPS_PROXY', 'ALL_PROXY', 'HTTP_PROXY'].map((one) => variableSet(host, one)).find(Boolean);
  if (route.proxy || !name || isLoopback(route.hostname)) return undefined;
  const endpoint = { proxyUrl: new Secret(envOf(host, name) ?? '') };
  if (!(await tryHandshake(state, endpoint))) return undefined;
  return {
    adjustment: { what: `the proxy in ${name}`, endpoint },
    cause: 'it answers only through a proxy',
    evidence: [`Through the proxy in ${name}, the server answers`],
    fix: useProxy(state, name),
  };
}

function skippedProxy(evidence: RouteEvidence): Explanation | undefined {
  const { state, route, error } = evidence;
  const name = variableSet(state.host, route.secure ? 'HTTPS_PROXY' : 'HTTP_PROXY');
  if (route.proxy || !name || !isLoopback(route.hostname) || !state.target.cluster || evidence.provider)
    return undefined;
  return {
    code: 'proxy-skipped',
    summary: `${error.message}, and ${name} is skipped for it`,
    fix: `If the server is meant to be on this machine, start it. Otherwise it is behind the proxy. ${useProxy(state, name)}`,
    isGuess: true,
  };
}

function proxyItself({ error, route: { proxy } }: RouteEvidence): Explanation | undefined {
  if (error.code === 'proxy-auth-required') return { fix: error.fix };
  if (error.code !== 'proxy-unreachable' || !proxy) return undefined;
  return isLoopback(proxy.hostname)
    ? {
        cause: 'the tunnel is not open',
        fix: `A proxy on loopback is usually a tunnel, such as ssh -D or ssh -L. Open it again, or correct ${proxy.source}.`,
      }
    : { fix: error.fix };
}

async function dockerName({ error, state, route }: RouteEvidence): Promise<Explanation | undefined> {
  if (error.code !== 'dns-failed' || !/\.(?:docker|minikube|lima)\.internal$/.test(route.hostname)) return undefined;
  const cause = 'the tool that made the cluster defines that name, and has not done so here';
  const server = withAddress(route.endpoint.server, { hostname: '127.0.0.1' });
  if (await tryHandshake(state, { server })) {
    return {
      cause,
      evidence: ['The same port on 127.0.0.1 answers as this cluster'],
      fix: `Use that address:\n${setCluster(state, 'server', server)}`,
    };
  }
  const place = placeOf(state.host, 'container');
  return place
    ? {
        cause,
        evidence: [place.evidence],
        fix: `Start this container with:\n  --add-host=${route.hostname}:host-gateway`,
      }
    : {
        cause,
        fix: `Start that tool. If the name still does not resolve, add this line to the hosts file:\n  127.0.0.1 ${route.hostname}`,
      };
}

function internalName({ state, route: { hostname }, provider }: RouteEvidence): Explanation | undefined {
  const isService = /^kubernetes(?:\.default)?$|\.svc(?:\.cluster\.local)?$|^10\.(?:96|43|100)\.0\.1$/.test(hostname);
  if (isService && !placeOf(state.host, 'pod')) {
    return {
      cause: 'that is the address of a Service, which works only inside its cluster',
      fix: "Put the API server's external address in server, or forward a port to that Service.",
    };
  }
  const [, node] = /^([\w-]+)-control-plane$/.exec(hostname) ?? [];
  if (!node) return undefined;
  return {
    cause: "that is the name of a kind node, which resolves only on Docker's network kind",
    fix: `In a container, start it with --network kind. On the host, use the kubeconfig without --internal:\n${provider?.refresh ?? `  kind export kubeconfig --name=${node}`}`,
  };
}

function unresolved({ error, state, route: { hostname }, provider }: RouteEvidence): Explanation | undefined {
  if (error.code !== 'dns-failed') return undefined;
  if (error.details.systemCode === 'EAI_AGAIN') {
    const place = placeOf(state.host, 'pod', 'wsl', 'container');
    return {
      cause: 'DNS does not answer',
      evidence: place ? [place.evidence] : [],
      fix: "The name itself might be right. Check this machine's network, its VPN and its DNS servers.",
    };
  }
  if (
    /[${}<>]|(?:^|\.)example\.(?:com|org|net)$|^(?:your|my)[-_]?(?:server|cluster|host)|^(?:server|host|undefined|null|none)$/.test(
      hostname,
    )
  ) {
    return {
      cause: 'it looks like a placeholder',
      fix: "Put the API server's real address in server: nothing in a kubeconfig is expanded.",
      isGuess: !/[${}<>]/.test(hostname),
    };
  }
  if (/\.privatelink\.|\.private\.[\w.-]+\.azmk8s\.io$/.test(hostname)) {
    return {
      cause: 'this is a private AKS cluster',
      fix: 'Its name resolves only in networks that are linked to its private DNS zone. Connect from one, or through a VPN that uses its DNS. Without one, "az aks command invoke" runs a command there.',
    };
  }
  if (hostname.endsWith('.ts.net'))
    return {
      cause: 'that name exists only in a Tailscale network',
      fix: 'Connect to that network, with MagicDNS on:\n  tailscale up',
    };
  if (!provider?.refresh || !/\.(?:eks\.amazonaws\.com|azmk8s\.io|ondigitalocean\.com)$/.test(hostname))
    return undefined;
  return {
    cause: `this ${provider.name} cluster was most likely ${provider.name === 'AKS' ? 'stopped, ' : ''}deleted or recreated`,
    evidence: [`${provider.name} publishes that name for as long as the cluster runs`],
    fix: `If it exists, read its current address:\n${provider.refresh}`,
  };
}

function unreachable({ error, state, route: { hostname }, provider }: RouteEvidence): Explanation | undefined {
  if (error.code === 'dns-failed' || error.code.startsWith('proxy-')) return undefined;
  const place = placeOf(state.host, 'pod', 'ci', 'wsl');
  const evidence = place ? [place.evidence] : [];
  if (provider?.start)
    return { evidence: [`The kubeconfig is for ${provider.name}`, ...evidence], fix: provider.start, isGuess: true };
  if (error.code === 'connection-refused') return undefined;
  if (place?.kind === 'pod' && hostname === envOf(state.host, 'KUBERNETES_SERVICE_HOST')) {
    return {
      evidence,
      fix: "Allow this pod's traffic to the API server in its NetworkPolicies and service mesh, and check kube-proxy and the network plugin on its node.",
      isGuess: true,
    };
  }
  if (isIPv4(hostname) && PRIVATE.check(hostname)) {
    const who =
      place?.kind === 'ci'
        ? 'Use a runner inside that network, or a tunnel to it.'
        : 'Connect to that network or its VPN, or use a proxy in it with proxy-url.';
    return {
      cause: 'that is a private address',
      evidence,
      fix: `${who} If you are on it, check that the machine is up and still has this address.`,
      isGuess: !place,
    };
  }
  if (!provider?.allowList) return undefined;
  return {
    evidence: [
      `The kubeconfig is for ${provider.name}, which drops connections from addresses that it does not admit`,
      ...evidence,
    ],
    fix: `Have this machine's public address added to ${provider.allowList}. For a private endpoint, connect from its network or VPN. If the cluster was recreated:\n${provider.refresh}`,
    isGuess: true,
  };
}

const EXPLANATIONS: readonly Explainer<RouteEvidence>[] = [
  proxyWithoutTls,
  needlessProxy,
  unusedProxy,
  proxyItself,
  wrongPort,
  skippedProxy,
  closedLoopback,
  dockerName,
  internalName,
  unresolved,
  unreachable,
];

export function explainNetwork(error: KubecredError, state: RouteState): Promise<Result> {
  return explain(EXPLANATIONS, gather(error, state));
}

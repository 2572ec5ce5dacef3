import { readFileSync } from 'node:fs';
import type { KubeConfig } from '@kubernetes/client-node';
import type { ConnectOptions } from '../client/options.js';
import type { Session } from '../client/session.js';
import { usageError } from '../core/error.js';
import { type Host, pathsOf } from '../core/host.js';
import type { Kubeconfig } from '../kubeconfig/load.js';
import { mergeKubeconfigs } from '../kubeconfig/merge.js';
import { decodeKubeconfig, type KubeconfigFile, parseKubeconfig } from '../kubeconfig/parse.js';
import { type Contexts, createContexts, describeCluster, forOtherContexts } from './contexts.js';
import { createHttpApi } from './http-api.js';
import { agentOf, chooseAgent, routeRequest } from './login.js';
import type { Peer } from './peer.js';

/** client-node's `KubeConfig`, with kubecred's login and connections. */
export interface ConnectedKubeConfig extends KubeConfig {
  /** Ends every request, watch and plugin. An idle connection keeps no process alive, so this is optional at exit. */
  close(): Promise<void>;
}

/** These would change client-node's own lists, which hold no credentials and are not what requests are made from. */
const UNSUPPORTED = [
  'loadFromOptions',
  'loadFromClusterAndUser',
  'mergeConfig',
  'addCluster',
  'addUser',
  'addContext',
  'addAuthenticator',
] as const;

export function buildKubeConfig(
  peer: Peer,
  found: Kubeconfig,
  options: ConnectOptions,
  host: Host,
): { kubeConfig: ConnectedKubeConfig; session: Session } {
  const kubeConfig = new peer.KubeConfig();
  const first = createContexts(found, options, host);
  // Clients made from an earlier load keep its sessions.
  const loaded = new Set<Contexts>();
  let contexts = first;
  const use = (next: Contexts): void => {
    loaded.add((contexts = next));
    Object.assign(kubeConfig, next.entries);
  };
  const load = (...files: KubeconfigFile[]): void =>
    use(createContexts({ ...found, ...mergeKubeconfigs(files) }, forOtherContexts(options), host));
  // Callers ask for the cluster and then for the login in one go, so both are of the same context.
  const current = (): Session => contexts.sessionOf(kubeConfig.currentContext);
  const absolute = (file: string): string => pathsOf(host).resolve(host.cwd, file);

  const overrides: Partial<ConnectedKubeConfig> = {
    getCurrentCluster: () => describeCluster(current()),
    makeApiClient(Client) {
      const session = current();
      const configuration = peer.createConfiguration({
        baseServer: new peer.ServerConfiguration(session.route.origin + session.route.prefix, {}),
        httpApi: createHttpApi(peer, session),
        // For a call that brings a configuration, and so a transport, of its own.
        authMethods: {
          default: {
            getName: () => 'kubecred',
            applySecurityAuthentication: (context) => routeRequest(context, session),
          },
        },
      });
      return new Client(configuration);
    },
    applySecurityAuthentication: async (context) => routeRequest(context, current()),
    async applyToHTTPSOptions(target) {
      const session = current();
      await session.credentials.get();
      target.agent = agentOf(session);
    },
    loadFromDefault: () => use(first),
    loadFromCluster: () => load(),
    loadFromString: (text) => load(parseKubeconfig(text, absolute('(string)'))),
    loadFromFile: (file) =>
      load(parseKubeconfig(decodeKubeconfig(readFileSync(absolute(file)), file).text, absolute(file))),
    async close() {
      await Promise.all([...loaded].map((each) => each.close()));
    },
  };
  const release1 = {
    applyToFetchOptions: async ({ method, headers }: { method?: string; headers?: object } = {}) => ({
      method,
      headers,
      agent: await chooseAgent(peer, current()),
    }),
  };
  for (const name of UNSUPPORTED) {
    kubeConfig[name] = () => {
      throw usageError(`${name}() is not available on this KubeConfig`, 'Call createKubeConfig() with other options.');
    };
  }
  use(first);
  Object.assign(kubeConfig, overrides, 'applyToFetchOptions' in kubeConfig && release1);
  return { kubeConfig: kubeConfig as ConnectedKubeConfig, session: current() };
}

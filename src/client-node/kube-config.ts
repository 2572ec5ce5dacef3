import { readFileSync } from 'node:fs';
import type { KubeConfig } from '@kubernetes/client-node';
import type { ConnectOptions } from '../client/options.js';
import type { Session } from '../client/session.js';
import { usageError } from '../core/error.js';
import { type Host, pathsOf, resolveFromCwd } from '../core/host.js';
import { type PluginPolicy, parsePolicy } from '../credentials/exec/policy.js';
import { loadPodAccount } from '../kubeconfig/in-cluster.js';
import type { Kubeconfig } from '../kubeconfig/load.js';
import { mergeKubeconfigs } from '../kubeconfig/merge.js';
import { type KubeconfigFile, parseKubeconfigBytes } from '../kubeconfig/parse.js';
import { parseKubeconfigText, TEXT_FILE } from '../kubeconfig/supplied.js';
import type { Relay } from './bun-relay.js';
import { borrowContext, type Contexts, createContexts, toClientNodeCluster, forOtherContexts } from './contexts.js';
import { type ClientNodeEntries, formatEntries } from './entries.js';
import { createHttpApi } from './http-api.js';
import { applyLogin, chooseAgent, routeRequest } from './login.js';
import type { Peer } from './peer.js';

/**
 * client-node's `KubeConfig`, with kubecred's login and connections.
 *
 * @example
 * await using kubeConfig: ConnectedKubeConfig = await createKubeConfig();
 */
export interface ConnectedKubeConfig extends KubeConfig {
  /** Ends every request, watch and plugin, except those of a connection that it was made from. Optional at exit. */
  close(): Promise<void>;
  /** The same as `close`, for `await using`. */
  [Symbol.asyncDispose](): Promise<void>;
}

/** These would change or read client-node's own lists, which hold no credentials and are not what requests use. */
const UNSUPPORTED = [
  'mergeConfig',
  'addCluster',
  'addUser',
  'addContext',
  'addAuthenticator',
  'createDispatcherOptions',
];

function refuse(what: string): never {
  throw usageError(`${what} is not available on this KubeConfig`, 'Pass all the entries to loadFromOptions().');
}

/** What a KubeConfig starts with. */
export interface Start {
  readonly found: Kubeconfig;
  readonly options: ConnectOptions;
  readonly host: Host;
  /** A connection's, in place of the contexts of `found`. */
  readonly session?: Session;
}

export function buildKubeConfig(
  peer: Peer,
  { found, options, host, session: borrowed }: Start,
  relay?: Relay,
): { kubeConfig: ConnectedKubeConfig; current: () => Session } {
  const kubeConfig = new peer.KubeConfig();
  let policy: PluginPolicy | undefined;
  const first = borrowed ? borrowContext(borrowed) : createContexts(found, options, host, () => policy);
  // Clients made from an earlier load keep its sessions.
  const loaded = new Set<Contexts>();
  let contexts = first;
  // What was last loaded from memory, while its relative paths have no folder of their own.
  let looseText: string | undefined;
  const use = (next: Contexts): void => {
    loaded.add((contexts = next));
    kubeConfig.currentContext = next.entries.currentContext;
    looseText = undefined;
  };
  const load = (files: KubeconfigFile[], pod?: Kubeconfig['pod']): void =>
    use(createContexts({ ...found, ...mergeKubeconfigs(files), pod }, forOtherContexts(options), host, () => policy));
  // client-node trusts what it is given here, and so programs rely on that.
  const loadText = (text: string): void => {
    load([parseKubeconfigText(text, true)]);
    looseText = text;
  };
  const loadEntries = (entries: Partial<ClientNodeEntries>): void => loadText(formatEntries(entries));
  // Callers ask for the cluster and then for the login in one go, so both are of the same context.
  const current = (): Session => contexts.sessionOf(kubeConfig.currentContext);
  const absolute = (file: string): string => resolveFromCwd(host, file);
  const close = async (): Promise<void> => {
    relay?.close();
    await Promise.all([...loaded].map((each) => each.close()));
  };

  const overrides: Partial<ConnectedKubeConfig> = {
    getCurrentCluster: () => ({ ...toClientNodeCluster(current()), ...(relay && { server: relay.urlOf(current()) }) }),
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
    async applySecurityAuthentication(context) {
      for (const [name, value] of Object.entries(relay?.headers ?? {})) context.setHeaderParam(name, value);
      await routeRequest(context, current());
    },
    async applyToHTTPSOptions(target) {
      if (relay)
        throw usageError('Exec, Attach, Cp and PortForward do not work on Bun', 'Use Node, or upgrade() of connect().');
      await applyLogin(target, current());
    },
    loadFromDefault(_options, _contextFromStartingConfig, platform = host.platform) {
      if (platform !== host.platform) throw usageError('loadFromDefault() takes no other platform', 'Leave it out.');
      use(first);
    },
    loadFromCluster: (pathPrefix = '') =>
      load([], loadPodAccount({ ...host, serviceAccountDir: absolute(pathPrefix + host.serviceAccountDir) })),
    loadFromString: loadText,
    loadFromFile: (file) => load([parseKubeconfigBytes(readFileSync(absolute(file)), absolute(file))]),
    loadFromOptions: loadEntries,
    loadFromClusterAndUser(cluster, user) {
      const context = { name: 'loaded-context', cluster: cluster.name, user: user.name };
      loadEntries({ clusters: [cluster], users: [user], contexts: [context], currentContext: context.name });
    },
    makePathsAbsolute(folder) {
      if (looseText === undefined) return;
      const { currentContext } = kubeConfig;
      load([parseKubeconfigText(looseText, true, pathsOf(host).join(absolute(folder), TEXT_FILE))]);
      kubeConfig.currentContext = currentContext;
    },
    close,
    [Symbol.asyncDispose]: close,
  };
  const release1 = {
    applyToFetchOptions: async ({ method, headers }: { method?: string; headers?: object } = {}) => ({
      method,
      ...(relay
        ? { headers: { ...headers, ...relay.headers } }
        : { headers, agent: await chooseAgent(peer, current()) }),
    }),
  };
  const validatePolicy: unknown = Reflect.get(kubeConfig, 'setExecCredentialPluginPolicy');
  // The method for kuberc reads the file and then calls this.
  const release2 = typeof validatePolicy === 'function' && {
    setExecCredentialPluginPolicy(given: object | undefined): void {
      // Its login is shared with the connection, which would go on running a plugin that the policy denies.
      if (borrowed?.target.auth.exec) {
        throw usageError(
          "a plugin policy cannot be set on a connection's login",
          'Pass options to createKubeConfig().',
        );
      }
      validatePolicy.call(kubeConfig, given);
      policy = parsePolicy(given ?? {}, undefined, host);
      for (const each of loaded) each.forgetLogins();
    },
  };
  for (const name of UNSUPPORTED) if (name in kubeConfig) Reflect.set(kubeConfig, name, () => refuse(`${name}()`));
  for (const list of ['clusters', 'users', 'contexts'] as const) {
    Object.defineProperty(kubeConfig, list, {
      get: () => contexts.entries[list],
      set() {
        refuse(`setting ${list}`);
      },
    });
  }
  use(first);
  Object.assign(kubeConfig, overrides, 'applyToFetchOptions' in kubeConfig && release1, release2);
  return { kubeConfig: kubeConfig as ConnectedKubeConfig, current };
}

// The real Argo CD: its application controller, its repository server and redis, on a control plane of the lab.
import type { Cluster } from './cluster.js';
import { whenReady } from './control-plane.js';
import { type Daemon, startDaemon } from './daemon.js';
import { findProgram } from './find-program.js';
import { BRIDGE } from './node/namespaces.js';
import { stdoutOf } from './run.js';
import { createScratch } from './scratch.js';
import { withTeardown } from './teardown.js';
import { fetchTool } from './tools.js';

export interface ArgoCd {
  /** A `file://` URL, for an Application's source. */
  readonly repository: string;
  /** Commits one file to its branch `main`, and returns the revision. */
  commit(file: string, content: string): Promise<string>;
  /** The application controller's. */
  log(): string;
  stop(): Promise<void>;
}

export const ARGOCD_NAMESPACE = 'argocd';
const REDIS = '127.0.0.1:6379';

function planCrd(kind: string): object {
  const plural = `${kind.toLowerCase()}s`;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const versions = [{ name: 'v1alpha1', served: true, storage: true, schema }];
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.argoproj.io` },
    spec: { group: 'argoproj.io', scope: 'Namespaced', names: { kind, plural }, versions },
  };
}

/** With Argo CD's default settings, so `resource.respectRBAC` is off. */
async function install(hub: Cluster): Promise<void> {
  const labels = { 'app.kubernetes.io/part-of': 'argocd' };
  const metadata = (name: string): object => ({ name, namespace: ARGOCD_NAMESPACE, labels });
  await hub.apply([
    ...['Application', 'AppProject', 'ApplicationSet'].map(planCrd),
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: ARGOCD_NAMESPACE } },
    { apiVersion: 'v1', kind: 'ConfigMap', metadata: metadata('argocd-cm') },
    {
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: metadata('argocd-secret'),
      stringData: { 'server.secretkey': 'lab' },
    },
  ]);
  await stdoutOf(hub.kubectl(['wait', '--for=condition=Established', 'crd', '--all']));
  const spec = { sourceRepos: ['*'], destinations: [{ server: '*', namespace: '*' }] };
  await hub.apply([{ apiVersion: 'argoproj.io/v1alpha1', kind: 'AppProject', metadata: metadata('default'), spec }]);
}

/**
 * The application controller serves its metrics on every interface, and has no flag to change that. So all three run
 * in a private network, which takes root. It has only loopback, and the ports of `hub` and `remotes` lead out of it.
 */
export function startArgoCd(hub: Cluster, remotes: readonly Cluster[]): Promise<ArgoCd> {
  return withTeardown(async (teardown) => {
    const [argocd, redis, scratch] = await Promise.all([
      fetchTool('argocd'),
      fetchTool('redis-server'),
      createScratch(),
    ]);
    teardown.defer(() => scratch.remove());
    for (const name of ['git', 'ip', 'nsenter', 'unshare']) await scratch.link(name, findProgram(name) ?? name);
    const start = (name: string, command: readonly string[], isReady: (log: string) => boolean): Promise<Daemon> => {
      const daemon = startDaemon(scratch, name, command);
      teardown.defer(() => daemon.stop());
      return whenReady(daemon, name, () => isReady(daemon.log()));
    };

    const script = 'ip link set lo up && echo ready && exec sleep 86400';
    const network = await start('network', ['unshare', '--net', 'sh', '-c', script], (log) => log.includes('ready'));
    const inside = ['nsenter', `--target=${network.pid}`, '--net', '--'];
    const routes = [hub, ...remotes].map(({ server }) => {
      const port = Number(new URL(server).port);
      return [{ host: '127.0.0.1', port }, { path: scratch.path(`${port}.sock`) }];
    });
    const bridge = (ends: object[][]): string[] => [process.execPath, '-e', BRIDGE, JSON.stringify(ends)];
    const isListening = (log: string): boolean => log.split('listening').length > routes.length;
    await start('bridge-outside', bridge(routes.map((route) => route.toReversed())), isListening);
    await start('bridge-inside', [...inside, ...bridge(routes)], isListening);

    const git = (...args: string[]): Promise<string> =>
      stdoutOf(
        scratch.run('git', ['-c', 'user.name=lab', '-c', 'user.email=lab@example.com', ...args], { cwd: 'repository' }),
      );
    await scratch.write('repository/.keep', '');
    await Promise.all([git('init', '--initial-branch=main'), install(hub)]);
    const settings = [
      `KUBECONFIG=${await hub.writeKubeconfig({ namespace: ARGOCD_NAMESPACE })}`,
      'ARGOCD_GPG_ENABLED=false',
      ...['GPG_DATA', 'SSH_DATA', 'TLS_DATA'].map((kind) => `ARGOCD_${kind}_PATH=${scratch.home}`),
      `ARGOCD_PLUGINSOCKFILEPATH=${scratch.home}`,
    ];
    const program = (name: string, ...args: string[]): string[] => [
      ...inside,
      'env',
      ...settings,
      `ARGOCD_BINARY_NAME=${name}`,
      argocd,
      '--redis',
      REDIS,
      ...args,
    ];
    await start('redis', [...inside, redis, '--bind', '127.0.0.1', '--save', ''], (log) =>
      log.includes('Ready to accept'),
    );
    await start(
      'repo-server',
      program('argocd-repo-server', '--address', '127.0.0.1', '--metrics-address', '127.0.0.1'),
      (log) => log.includes('is starting'),
    );
    const flags = ['--repo-server', '127.0.0.1:8081', '--commit-server', '127.0.0.1:8086', '-n', ARGOCD_NAMESPACE];
    const controller = await start(
      'application-controller',
      program('argocd-application-controller', ...flags),
      (log) => log.includes('is starting'),
    );

    return {
      repository: `file://${scratch.path('repository')}`,
      async commit(file, content) {
        await scratch.write(`repository/${file}`, content);
        await git('add', '.');
        await git('commit', '-m', `Change ${file}`);
        return (await git('rev-parse', 'HEAD')).trim();
      },
      log: () => controller.log(),
      stop: teardown.run,
    };
  });
}

import { fetchBinaries, stdoutOf } from '../../lab/index.js';
import { echoServer, machine, readYaml, setContexts, startAgent } from './support.js';

/** An agent for contexts whose token is their name. `config` is `kubectl config` in a shell that points at it. */
export async function agentFor(names, routes) {
  const server = await echoServer(routes);
  const named = (name, more) => ({ name, cluster: server.cluster, user: { token: name }, ...more });
  const scratch = await machine(...names.map((name) => named(name)));
  const file = await startAgent(scratch);
  const { kubectl } = await fetchBinaries();
  const config = (...args) => stdoutOf(scratch.run(kubectl, ['config', ...args], { env: { KUBECONFIG: file } }));
  const edit = async (...contexts) => {
    await setContexts(scratch, ...contexts);
    await stdoutOf(scratch.cli(['agent', 'env']));
  };
  await scratch.link('kubectl', kubectl);
  return { source: scratch.path('home/.kube/config'), server, scratch, file, named, config, edit };
}

export const namespaces = (file) =>
  Object.fromEntries(readYaml(file).contexts.map(({ name, context }) => [name, context.namespace]));

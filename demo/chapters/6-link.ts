import { bodyOf, type Cluster, fetchBinaries, kubeconfigText, startCluster, stdoutOf } from '../../lab/index.js';
import type { Chapter, Stage } from '../stage.js';

const SECRET = '/api/v1/namespaces/operator/secrets/east-kubeconfig';
const MONTH_S = 31 * 86_400;

async function playLink(stage: Stage, hub: Cluster): Promise<void> {
  const { cluster: east, scratch } = stage;
  const contexts = Object.entries({ hub, east }).map(([name, { cluster, staticTokens }]) => ({
    name,
    cluster,
    user: { token: staticTokens.admin },
  }));
  const env = { KUBECONFIG: await scratch.write('clusters.yaml', kubeconfigText(...contexts)) };
  const published = async (): Promise<string> =>
    atob((await bodyOf(hub.request<{ data: { kubeconfig: string } }>('GET', SECRET))).data.kubeconfig);
  const showOperator = async (fails: boolean): Promise<void> => {
    const file = await scratch.write('operator.yaml', await published());
    await stage.show(['kubectl', '--kubeconfig', file, 'get', '--raw', '/api/v1/namespaces/operator/pods'], { fails });
  };

  await stdoutOf(hub.kubectl(['create', 'namespace', 'kubecred-system']));
  const input = await stdoutOf(scratch.cli(['controller', 'manifests']));
  await stdoutOf(hub.kubectl(['apply', '--validate=false', '-f', '-'], { input }));
  await stdoutOf(hub.kubectl(['wait', '--for=condition=Established', 'crd/links.kubecred.dev']));

  stage.say('An operator on the cluster "hub" needs a login to the cluster "east".');
  const add = 'link add east --remote-context east --for kubeconfig -n operator --clusterrole view';
  await stage.show(['kubecred', ...add.split(' ')], { env });
  await showOperator(false);

  stage.say(
    "Everything is down for a month. To skip the wait, the token is dated back and signed again with east's key.",
  );
  const kubeconfig = (await published()).replace(/eyJ[\w-]+\.[\w-]+\.[\w-]+/, (token) =>
    east.shiftToken(token, -MONTH_S),
  );
  await bodyOf(hub.request('PATCH', SECRET, { stringData: { kubeconfig } }));
  await showOperator(true);
  await stage.show(['kubecred', 'link', 'list'], { env });

  stage.say('The controller comes back. It has only the rights in its manifests, and no administrator is present.');
  const token = await hub.mintServiceAccountToken('kubecred-controller', { namespace: 'kubecred-system' });
  const own = await scratch.write('controller.yaml', kubeconfigText({ cluster: hub.cluster, user: { token } }));
  await stage.show(['kubecred', 'controller', '--once', '--kubeconfig', own]);
  await showOperator(false);
  await stage.show(['kubecred', 'link', 'list'], { env });
}

export const chapter: Chapter = {
  title: 'A link to a remote cluster that survives a month of outage',
  async play(stage) {
    if (!(await fetchBinaries()).controllerManager) {
      return stage.say("Skipped: an anchor needs a controller manager, and the lab's binaries include none.");
    }
    stage.say('Starting a second cluster.');
    const hub = await startCluster();
    await playLink(stage, hub).finally(() => hub.stop());
  },
};

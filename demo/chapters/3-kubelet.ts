import { fetchBinaries, type NodeLab, startNode } from '../../lab/index.js';
import { whyNoNode } from '../../lab/node/needs.js';
import type { Chapter, Stage } from '../stage.js';

async function tell(stage: Stage, node: NodeLab): Promise<void> {
  const env = { KUBECONFIG: node.kubeconfig };
  await node.setFault('anonymous-caller', 'no-client-ca', 'no-rbac');

  stage.say('An administrator asks for a log, and is told that system:anonymous is forbidden.');
  await stage.show(['kubectl', 'logs', node.podName], { env, fails: true });
  stage.say('Doctor says who is calling whom, and gives the whole fix.');
  await stage.show(['kubecred', 'doctor'], { env, fails: true });
  await stage.show(['kubecred', 'issue', 'kubelet-client', '--out', 'kubelet-client'], { env });

  stage.say('The kubelet and the API server restart with those settings. Authorization stays on.');
  const issued = (name: string): string => stage.scratch.path('kubelet-client', name);
  await node.change({
    clientCertificate: {
      certFile: issued('apiserver-kubelet-client.crt'),
      keyFile: issued('apiserver-kubelet-client.key'),
    },
    clientCaFile: issued('kubelet-client-ca.crt'),
    anonymous: false,
  });
  await stage.show(['kubectl', 'logs', node.podName], { env });
  await stage.show(['kubectl', 'exec', node.podName, '--', 'echo', 'exec works too'], { env });
}

export const chapter: Chapter = {
  title: 'kubectl logs fails as system:anonymous',
  async play(stage) {
    const obstacle = await whyNoNode(await fetchBinaries());
    if (obstacle) return stage.say(`Left out, since it needs a real kubelet: ${obstacle}.`);
    stage.say('Starting a second cluster, with a real kubelet and a running pod.');
    const node = await startNode({ controllerManager: true });
    await tell(stage, node).finally(() => node.stop());
  },
};

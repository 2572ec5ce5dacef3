import type { Chapter, Stage } from '../stage.js';

async function play(stage: Stage): Promise<void> {
  const { cluster, scratch } = stage;
  const show = (line: string, fails = false): ReturnType<Stage['show']> => {
    const [program = '', ...args] = line.split(' ');
    return stage.show([program, ...args], { env: { KUBECONFIG: cluster.kubeconfig }, fails });
  };

  stage.say('kube-proxy needs a login. One command makes the account, binds its role, and proves the token.');
  await show(
    'kubecred issue serviceaccount kube-proxy -n kube-system --clusterrole system:node-proxier --cluster-wide --token-out proxy.token --out proxy.yaml',
  );
  stage.say('It may read what a proxy needs, and nothing else.');
  await show('kubectl --kubeconfig proxy.yaml auth can-i list endpointslices --all-namespaces');
  await show('kubectl --kubeconfig proxy.yaml get secrets', true);

  stage.say('A mistake is caught before anything is created.');
  await show('kubecred issue serviceaccount ci --role view', true);

  stage.say('With a token and a CA in hand, new writes the kubeconfig without asking any server.');
  await scratch.write('cluster-ca.crt', cluster.ca.cert);
  await show(
    `kubecred new --server ${cluster.server} --certificate-authority cluster-ca.crt --token-file proxy.token --out minimal.yaml`,
  );
  await show('kubectl --kubeconfig minimal.yaml auth whoami -o jsonpath={.status.userInfo.username}');
}

export const chapter: Chapter = { title: 'A least-privilege kubeconfig in one command', play };

import { readFile } from 'node:fs/promises';
import { expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { type Cluster, certificateUser, freePort, kubeconfigText } from '../../../lab/index.js';
import { createClinic, exec, problems, startReverseProxy } from '../clinic.js';

const ARN = 'arn:aws:eks:eu-west-1:111122223333:cluster/shop';
const GKE = 'gke_acme_europe-west1_shop';
const MINIKUBE = [{ name: 'cluster_info', extension: { provider: 'minikube.sigs.k8s.io', version: 'v1.34.0' } }];

export function layoutCases(cluster: Cluster) {
  const admin = () => cluster.issueCertificate('kubernetes-admin', { groups: ['system:masters'] });
  const stanza = (command, fields) =>
    exec(command, { env: null, interactiveMode: 'IfAvailable', provideClusterInfo: false, ...fields }).user;
  /** The names of the context, the cluster and the user, and then the fields, as each tool writes them. */
  const LAYOUTS = {
    aws: () => [
      ARN,
      ARN,
      ARN,
      stanza('aws', {
        args: ['--region', 'eu-west-1', 'eks', 'get-token', '--cluster-name', 'shop', '--output', 'json'],
        env: [{ name: 'AWS_PROFILE', value: 'prod' }],
      }),
    ],
    GKE: () => [
      GKE,
      GKE,
      GKE,
      stanza('gke-gcloud-auth-plugin', { args: null, installHint: 'Install it', provideClusterInfo: true }),
    ],
    AKS: () => [
      'shop',
      'shop',
      'clusterUser_rg_shop',
      stanza('kubelogin', { args: ['get-token', '--login', 'azurecli', '--server-id', 'abc'] }),
    ],
    'AKS with local accounts': async (clinic) => [
      'shop-admin',
      'shop',
      'clusterAdmin_rg_shop',
      { ...certificateUser(await admin()), token: clinic.token },
    ],
    Rancher: async (clinic) => {
      const proxy = await startReverseProxy(cluster, (request) => ({
        ...request,
        path: request.path.replace('/k8s/clusters/c-m-1', ''),
      }));
      return [
        'shop',
        'shop',
        'shop',
        { token: clinic.token },
        { ...proxy.cluster, server: `${proxy.url}/k8s/clusters/c-m-1` },
      ];
    },
    kind: async () => ['kind-kind', 'kind-kind', 'kind-kind', certificateUser(await admin())],
    minikube: async ({ scratch }) => {
      const { cert, key } = await admin();
      const user = {
        'client-certificate': await scratch.write('home/.minikube/client.crt', cert, 0o644),
        'client-key': await scratch.write('home/.minikube/client.key', key.reveal()),
      };
      const fields = { server: cluster.server, 'certificate-authority': cluster.ca.certFile, extensions: MINIKUBE };
      return ['minikube', 'minikube', 'minikube', user, fields, { namespace: 'default', extensions: MINIKUBE }];
    },
    kubeadm: async () => [
      'kubernetes-admin@kubernetes',
      'kubernetes',
      'kubernetes-admin',
      certificateUser(await admin()),
    ],
  };

  test.each(Object.keys(LAYOUTS))('a healthy kubeconfig from %s raises no alarm', async (name) => {
    const clinic = await createClinic(cluster);
    for (const program of ['aws', 'gke-gcloud-auth-plugin', 'gcloud', 'kubelogin', 'az'])
      await clinic.script(program, clinic.answer());
    const [context, clusterName, userName, user, fields = cluster.cluster, more] = await LAYOUTS[name](clinic);
    await clinic.write(
      stringify({
        apiVersion: 'v1',
        clusters: [{ cluster: fields, name: clusterName }],
        contexts: [{ context: { cluster: clusterName, user: userName, ...more }, name: context }],
        'current-context': context,
        kind: 'Config',
        preferences: {},
        users: [{ name: userName, user }],
      }),
    );
    const env = { AWS_REGION: 'eu-west-1', CI: 'true' };
    for (const options of [{}, { all: true }, { offline: true }])
      expect(problems(await clinic.diagnose({ env, ...options }))).toEqual([]);
    expect(await clinic.kubectlWorks()).toBe(true);
  });

  test('only --prune removes dangling and unused entries, and keeps a context whose cluster is down', async () => {
    const clinic = await createClinic(cluster);
    const user = { token: clinic.token };
    const down = { ...cluster.cluster, server: `https://127.0.0.1:${await freePort()}` };
    const config = parse(
      kubeconfigText(
        ...['lab', 'down', 'dangling', 'unused'].map((name) => ({
          name,
          user,
          cluster: name === 'lab' ? cluster.cluster : down,
        })),
      ),
    );
    config.contexts.pop();
    config.clusters.splice(2, 1);
    await clinic.write(stringify(config, { aliasDuplicateObjects: false }));
    expect(problems(await clinic.diagnose())).toEqual([]);
    expect(problems(await clinic.diagnose({ all: true })).slice(0, 3)).toEqual([
      'warn kubeconfig kubeconfig-dangling-context',
      ...Array(2).fill('warn kubeconfig kubeconfig-unused-entry'),
    ]);
    // A user that no context names can be in use, through --user or from another file.
    const before = await readFile(clinic.file, 'utf8');
    await clinic.doctor(['--all', '--fix', '--yes']);
    expect(await readFile(clinic.file, 'utf8')).toBe(before);
    await clinic.doctor(['--all', '--fix', '--prune', '--yes']);
    const { contexts, clusters, users } = parse(await readFile(clinic.file, 'utf8'));
    expect([contexts, clusters, users].map((list) => list.map(({ name }) => name).join())).toEqual(
      Array(3).fill('lab,down'),
    );
    expect(await clinic.kubectlWorks()).toBe(true);
  });

  test('--prune keeps the cluster and the user of a context that an earlier file hides', async () => {
    const clinic = await createClinic(cluster);
    const config = parse(clinic.text({ name: 'second' }));
    config.contexts[0].name = config['current-context'] = 'lab';
    await clinic.write({ name: 'lab' });
    const second = await clinic.scratch.write('second.yaml', stringify(config), 0o600);
    await clinic.doctor(['--fix', '--prune', '--yes'], { KUBECONFIG: `${clinic.file}:${second}` });
    expect(await readFile(second, 'utf8')).toBe(stringify(config));
  });

  test.each([
    ['a typing error', (text) => text.replace('user: staging', 'user: stagign'), {}],
    ['a misspelled key', (text) => text.replace('user: staging', 'usr: staging'), {}],
    ['the context in use', (text) => text.replace('user: lab', 'user: another'), {}],
    ['a file of KUBECONFIG that is absent', (text) => text.replace('user: staging', 'user: another'), { absent: true }],
  ])('%s is no reason to remove anything', async (_name, change, { absent }) => {
    const clinic = await createClinic(cluster);
    await clinic.write(
      change(
        kubeconfigText(
          ...['lab', 'staging'].map((name) => ({ name, cluster: cluster.cluster, user: { token: clinic.token } })),
        ),
      ),
    );
    const report = await clinic.diagnose({
      all: true,
      offline: true,
      env: absent ? { KUBECONFIG: `${clinic.file}:absent` } : {},
    });
    expect(problems(report).join()).toMatch(/fail/);
    expect(problems(report).join()).not.toMatch(/dangling|unused/);
  });
}

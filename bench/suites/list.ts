import { certificateUser, createScratch, fetchBinaries, kubeconfigText, stdoutOf } from '../../lab/index.js';
import { withTeardown } from '../../lab/teardown.js';
import { createAuthority, signCertificate } from '../../src/pki/create.js';
import { type Figure, formatMs, interleave, type Suite } from '../measure.js';

const CONTEXTS = 5000;

type Fields = Readonly<Record<string, unknown>>;

function eksUser(cluster: string): Fields {
  const args = ['--region', 'us-east-1', 'eks', 'get-token', '--cluster-name', cluster];
  return { exec: { apiVersion: 'client.authentication.k8s.io/v1beta1', command: 'aws', args } };
}

export const measure: Suite = () =>
  withTeardown(async (teardown) => {
    const scratch = await createScratch();
    teardown.defer(() => scratch.remove());
    const { kubectl } = await fetchBinaries();
    const ca = await createAuthority({ commonName: 'ca' });
    const names = Array.from({ length: CONTEXTS }, (_, index) => `cluster-${index}`);
    const kinds: Record<string, (name: string) => Fields | Promise<Fields>> = {
      'a certificate': async (name) => certificateUser(await signCertificate(ca, { commonName: name })),
      'an exec plugin': eksUser,
      'a token': (name) => ({ token: `token-of-${name}` }),
    };
    const figures: Figure[] = [];
    for (const [kind, userOf] of Object.entries(kinds)) {
      const contexts = [];
      for (const name of names) {
        const cluster = { server: `https://${name}.test`, 'certificate-authority-data': btoa(ca.cert) };
        contexts.push({ name, cluster, user: await userOf(name) });
      }
      const flags = ['--kubeconfig', await scratch.write('config', kubeconfigText(...contexts))];
      const listsAll = async (printed: Promise<string>): Promise<void> => {
        const rows = (await printed).trimEnd().split('\n').length - 1;
        if (rows !== CONTEXTS) throw new Error(`${rows} contexts were listed`);
      };
      const times = await interleave(5, {
        list: () => listsAll(stdoutOf(scratch.cli(['list', ...flags]))),
        kubectl: () => listsAll(stdoutOf(scratch.run(kubectl, ['config', 'get-contexts', ...flags]))),
      });
      figures.push({
        name: `list for ${CONTEXTS} contexts with ${kind} each, against kubectl config get-contexts`,
        value: times.list / times.kubectl,
        atMost: 1.5,
        detail: `${formatMs(times.list)} against ${formatMs(times.kubectl)}`,
      });
    }
    await teardown.run();
    return figures;
  });

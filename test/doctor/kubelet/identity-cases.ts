import { appendFile, copyFile } from 'node:fs/promises';
import { expect } from 'vitest';
import { bodyOf } from '../../../lab/index.js';
import { anonymousStory } from './anonymous-story.js';
import { textOf } from './examine.js';

/** Spares a test the 30 s for which a kubelet remembers a refusal. */
const FORGETFUL = { kubeletConfig: { authorization: { mode: 'Webhook', webhook: { cacheUnauthorizedTTL: '1ms' } } } };

/** Who the API server is to the kubelet, and who the kubelet is to the API server. By code: a sentence and a test. */
export const IDENTITY_CASES = {
  'kubelet-anonymous': [
    'on a stock NixOS cluster every caller who may read logs is given the whole fix',
    anonymousStory,
  ],
  'kubelet-client-certificate-missing': [
    'a certificate flag without its key is found in the static pod, and in /flagz',
    async ({ node, diagnose, publishStaticPod, expectLogsToFail, expectCure }) => {
      const flags = { 'kubelet-client-key': undefined, 'feature-gates': 'ComponentFlagz=true' };
      await node.setFault({ apiServerFlags: flags });
      await expectLogsToFail();
      const code = 'fail kubelet-client-certificate-missing';
      expect(textOf(await diagnose(code))).toContain('/flagz sets no --kubelet-client-key');
      await publishStaticPod();
      expect(textOf(await diagnose(code))).toContain('kube-system/kube-apiserver-cp1 sets no --kubelet-client-key');
      await node.restartApiServer();
      await expectCure();
    },
  ],
  'kubelet-client-ca-missing': [
    "a kubelet with no client CA is found from its file, or from the API server's having a certificate",
    async ({ node, diagnose, publishStaticPod, expectLogsToFail, expectCure }) => {
      await node.setFault('no-client-ca', 'anon');
      await expectLogsToFail();
      const claim = await diagnose('fail kubelet-client-ca-missing', { kubeletConfig: node.files.kubeletConfig });
      expect(claim.origin).toEqual({ file: node.files.kubeletConfig, line: 8 });
      await publishStaticPod();
      await diagnose('fail kubelet-client-ca-missing');
      await node.change({ clientCaFile: node.ca.certFile });
      await expectCure();
    },
  ],
  'kubelet-unauthorized': [
    "a kubelet's 401 is not blamed on the caller, and its look-alikes are listed",
    async ({ node, files, scratch, diagnose, expectCure }) => {
      await node.setFault('no-client-ca');
      expect((await node.kubectl(['logs', 'demo'])).stderr).toContain('You must be logged in');
      for (const words of [
        ['logs', 'demo'],
        ['exec', 'demo', '--', 'true'],
      ]) {
        const { stdout } = await scratch.cli([
          'doctor',
          '-o',
          'json',
          '--kubeconfig',
          node.kubeconfig,
          '--',
          'kubectl',
          ...words,
        ]);
        const failures = JSON.parse(stdout).findings.filter(({ status }) => status === 'fail');
        expect(failures).toMatchObject([{ code: 'kubelet-unauthorized' }]);
        expect(failures[0].evidence[0]).toContain('at this request');
      }
      await diagnose('fail kubelet-unauthorized', { node: 'node1' }, node.users.proxy);
      await diagnose('fail kubelet-client-ca-missing', files);
      const claim = await diagnose('fail kubelet-unauthorized', { pod: 'demo' }, node.users.logs);
      expect(textOf(claim)).toMatch(
        /Your own login is fine[^]*look the same[^]*--apiserver-flags FILE and --kubelet-config FILE/,
      );
      await node.change({ clientCaFile: node.ca.certFile });
      await expectCure();
    },
  ],
  'kubelet-client-ca-mismatch': [
    'a kubelet that trusts another CA is fixed by appending the right one, with no restart',
    async ({ node, scratch, files, diagnose, expectLogsToFail, expectCure }) => {
      const clientCaFile = scratch.path('client-ca.crt');
      await copyFile(node.pki.otherCa.certFile, clientCaFile);
      await node.setFault('anon', { clientCaFile });
      await expectLogsToFail();
      await diagnose('fail kubelet-unauthorized');
      const claim = await diagnose('fail kubelet-client-ca-mismatch', files);
      expect(textOf(claim)).toContain(`signed by CN=lab-ca, but ${clientCaFile} holds CN=lab-other-ca`);
      await appendFile(clientCaFile, `\n${node.ca.cert}`);
      await expectCure();
    },
  ],
  'kubelet-client-certificate-expired': [
    'an expired client certificate is dated',
    async ({ node, files, diagnose, expectLogsToFail, expectCure }) => {
      await node.setFault('expired-client-cert');
      await expectLogsToFail();
      expect(textOf(await diagnose('fail kubelet-client-certificate-expired', files))).toContain(
        '2021-01-01T00:00:00Z',
      );
      await node.restartApiServer(clientFlags(node.pki.client));
      await expectCure();
    },
  ],
  'kubelet-client-certificate-usage': [
    'a serving certificate used as the client certificate is named',
    async ({ node, scratch, files, diagnose, paste, expectLogsToFail, expectCure }) => {
      await node.setFault('wrong-eku-client-cert');
      await expectLogsToFail();
      await paste(await diagnose('fail kubelet-client-certificate-usage', files), 'kubecred issue kubelet-client');
      const issued = scratch.path('kubelet-client/apiserver-kubelet-client');
      await node.restartApiServer(clientFlags({ certFile: `${issued}.crt`, keyFile: `${issued}.key` }));
      await expectCure();
    },
  ],
  'kubelet-forbidden': [
    "the API server's unbound user gets a binding to paste",
    async ({ node, diagnose, paste, expectLogsToFail, expectCure }) => {
      await node.setFault('no-rbac', FORGETFUL);
      await expectLogsToFail();
      await diagnose('fail kubelet-forbidden', { pod: 'demo' }, node.users.logs);
      await paste(await diagnose('fail kubelet-forbidden'), 'kubectl create clusterrolebinding');
      await expectCure();
    },
  ],
  'kubelet-review-forbidden': [
    'a kubelet whose own user is not allowed to ask for reviews gets a binding to paste',
    async ({ node, files, diagnose, paste, expectLogsToFail, expectCure }) => {
      await node.setFault('kubelet-no-sar');
      await expectLogsToFail();
      await diagnose('fail kubelet-review-failed');
      await paste(await diagnose('fail kubelet-review-forbidden', files), 'kubectl create clusterrolebinding');
      await expectCure();
    },
  ],
  'kubelet-review-failed': [
    'a kubelet whose token is refused is reported, with the anonymous fault that it hides',
    async ({ node, diagnose, expectLogsToFail, expectCure }) => {
      await node.setFault('kubelet-cred-rejected', 'no-client-ca', 'anon');
      await expectLogsToFail();
      const claim = await diagnose(['fail kubelet-review-failed', 'fail kubelet-anonymous']);
      expect(claim.fix).toContain('If it says Unauthorized');
      expect(node.kubeletLog()).toContain('Unauthorized');
      await node.change({ kubeletIdentity: 'node', clientCaFile: node.ca.certFile });
      await expectCure();
    },
  ],
  'kubelet-credential-expired': [
    "the kubelet's own expired certificate is found through its unit",
    async ({ node, files, diagnose, expectLogsToFail, expectCure }) => {
      await node.setFault('kubelet-cred-expired');
      await expectLogsToFail();
      await diagnose('fail kubelet-credential-expired', files);
      await node.change({ kubeletIdentity: 'node' });
      await expectCure();
    },
  ],
  'kubelet-always-allow': [
    'AlwaysAllow is warned about although logs work',
    async ({ node, diagnose, expectCure }) => {
      await node.setFault('authz-always-allow', 'anon');
      const claim = await diagnose(['pass', 'warn kubelet-always-allow']);
      expect(claim.summary).toContain('anyone who reaches its port');
      expect(textOf(await diagnose('pass', { pod: 'demo' }, node.users.logs))).toContain('Could not be checked');
      const fromFile = { pod: 'demo', kubeletConfig: node.files.kubeletConfig };
      await diagnose(['pass', 'warn kubelet-always-allow'], fromFile, node.users.logs);
      await node.change({ authorization: 'Webhook', anonymous: false });
      await expectCure();
    },
  ],
  'kubelet-anonymous-allowed': [
    'rights granted to anonymous are warned about, by the name of their binding',
    async ({ node, diagnose, expectCure }) => {
      await node.setFault('no-client-ca', 'anon', { boundUser: 'system:anonymous' });
      const claim = await diagnose(['pass', 'warn kubelet-anonymous-allowed']);
      expect(claim.fix).toContain('kubectl edit clusterrolebinding/lab-kubelet-api');
      await node.change({ clientCaFile: node.ca.certFile, boundUser: 'kube-apiserver-kubelet-client' });
      await expectCure();

      const roles = '/apis/rbac.authorization.k8s.io/v1/clusterroles';
      const rules = [{ verbs: ['get'], apiGroups: [''], resources: ['nodes/stats'] }];
      await bodyOf(node.request('POST', roles, { metadata: { name: 'stats' }, rules }));
      await node.kubectl([
        'create',
        'clusterrolebinding',
        'stats',
        '--clusterrole=stats',
        '--group=system:unauthenticated',
      ]);
      expect(textOf(await diagnose(['pass', 'warn kubelet-anonymous-allowed']))).toContain('may get nodes/stats');
    },
  ],
  'kubelet-caller-forbidden': [
    "the caller's own missing right is told from a kubelet's refusal",
    async ({ node, diagnose, paste, expectLogsToFail, expectCure }) => {
      await node.setFault();
      const kubeconfig = await node.writeKubeconfig({ user: { token: node.staticTokens.alice } });
      await expectLogsToFail(kubeconfig);
      await diagnose('skip', {}, kubeconfig);
      await diagnose('skip', { node: 'node1' }, kubeconfig);
      await diagnose('fail kubelet-caller-forbidden', { pod: 'demo' }, node.users.execer);
      await diagnose(
        'fail kubelet-caller-forbidden',
        { pod: 'demo' },
        await node.writeKubeconfig({ user: { username: '' } }),
      );
      await paste(await diagnose('fail kubelet-caller-forbidden', { pod: 'demo' }, kubeconfig), 'kubectl create');
      await expectCure(kubeconfig);
    },
  ],
};

function clientFlags({ certFile, keyFile }) {
  return { 'kubelet-client-certificate': certFile, 'kubelet-client-key': keyFile };
}

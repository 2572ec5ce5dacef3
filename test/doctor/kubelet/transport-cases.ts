import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { expect, onTestFinished } from 'vitest';
import { bodyOf } from '../../../lab/index.js';
import { textOf } from './examine.js';

function servingCase(fault, code, says) {
  return async ({ node, diagnose, expectLogsToFail, expectCure }) => {
    await node.setFault(fault);
    await expectLogsToFail();
    await diagnose(`fail ${code}`, { node: 'node1' }, node.users.proxy);
    expect(textOf(await diagnose(`fail ${code}`))).toContain(says);
    await node.change({ serving: node.pki.serving });
    await expectCure();
  };
}

/** Changes what the stopped kubelet last reported. Once it runs again it reports the truth. */
function stoppedCase(code, change) {
  return async ({ node, diagnose, expectLogsToFail, expectCure }) => {
    await node.setFault('kubelet-down');
    await bodyOf(change(node));
    await expectLogsToFail();
    await diagnose(`fail ${code}`, { pod: 'demo' });
    await node.change({ kubelet: 'running' });
    await expectCure();
  };
}

function addressCase(fault, code) {
  return async ({ node, diagnose, expectLogsToFail, expectCure }) => {
    await node.setFault(fault);
    await expectLogsToFail();
    await diagnose(`fail ${code}`, { node: 'node1' }, node.users.proxy);
    const [, types] = /^ {2}--kubelet-preferred-address-types=(\S+)$/m.exec((await diagnose(`fail ${code}`)).fix);
    await node.restartApiServer({ 'kubelet-preferred-address-types': types });
    await expectCure();
  };
}

const patchStatus = (status) => (node) => node.request('PATCH', '/api/v1/nodes/node1/status', { status });

/** The API server's connection to the kubelet, and what the kubelet serves. By code: a sentence and a test. */
export const TRANSPORT_CASES = {
  'kubelet-serving-no-ip': [
    "a kubelet's self-signed certificate is reported, with the refusal that it hides",
    async ({ node, files, diagnose, expectLogsToFail, expectCure }) => {
      await node.setFault('serving-self-signed', 'no-rbac');
      await expectLogsToFail();
      const both = ['fail kubelet-serving-no-ip', 'fail kubelet-forbidden'];
      await diagnose(both, { pod: 'demo' }, node.users.logs);
      expect(textOf(await diagnose(both, files))).toContain('signed its own certificate');
      await node.change({ serving: node.pki.serving, boundUser: 'kube-apiserver-kubelet-client' });
      await expectCure();
    },
  ],
  'kubelet-serving-name-mismatch': [
    'a serving certificate for another address',
    servingCase('serving-wrong-ip', 'kubelet-serving-name-mismatch', 'certificate for 192.0.2.10,'),
  ],
  'kubelet-serving-untrusted': [
    'a serving certificate from another CA',
    servingCase('serving-wrong-ca', 'kubelet-serving-untrusted', '--kubelet-certificate-authority'),
  ],
  'kubelet-serving-expired': [
    'an expired serving certificate',
    servingCase('serving-expired', 'kubelet-serving-expired', '"node1" has expired'),
  ],
  'kubelet-serving-invalid': [
    'a serving certificate that is for clients',
    servingCase('serving-wrong-eku', 'kubelet-serving-invalid', 'server authentication'),
  ],
  'kubelet-serving-certificate-missing': [
    'a pending request for a serving certificate is named, for approval',
    async ({ node, diagnose, paste, expectLogsToFail, expectCure }) => {
      await node.setFault('serving-csr-pending');
      await expectLogsToFail();
      const code = 'fail kubelet-serving-certificate-missing';
      await paste(await diagnose(code, { pod: 'demo' }, node.users.logs), 'kubectl get csr');
      expect(await paste(await diagnose(code), 'kubectl')).toMatch(/192\.0\.2\.10[^]*approved/);
      await expectCure();
    },
  ],
  'kubelet-connection-refused': [
    'a stopped kubelet',
    stoppedCase('kubelet-connection-refused', patchStatus({ conditions: [{ type: 'Ready', status: 'Unknown' }] })),
  ],
  'kubelet-unreachable': [
    // The lab's private network has no route at all, so no packet leaves it.
    'a node address with no route',
    stoppedCase('kubelet-unreachable', patchStatus({ addresses: [{ type: 'InternalIP', address: '192.0.2.99' }] })),
  ],
  'kubelet-error': [
    "another program on the kubelet's port",
    stoppedCase('kubelet-error', patchStatus({ daemonEndpoints: { kubeletEndpoint: { Port: 8080 } } })),
  ],
  'kubelet-node-missing': [
    'a pod whose Node was deleted',
    stoppedCase('kubelet-node-missing', (node) => node.request('DELETE', '/api/v1/nodes/node1')),
  ],
  'kubelet-timeout': [
    'a frozen kubelet',
    async ({ node, diagnose, expectCure }) => {
      await node.setFault('kubelet-frozen');
      await diagnose('fail kubelet-timeout', { timeout: 5000 });
      await node.change({ kubelet: 'running' });
      await expectCure();
    },
  ],
  'kubelet-name-unresolved': [
    'a node name that does not resolve',
    addressCase('hostname-unresolvable', 'kubelet-name-unresolved'),
  ],
  'kubelet-no-address': [
    'a node with no address of the wanted type',
    addressCase('no-address-type', 'kubelet-no-address'),
  ],
  'kubelet-tunnel-down': [
    "an API server's tunnel whose far end is down",
    async ({ node, scratch, diagnose, expectLogsToFail, expectCure }) => {
      let isUp = false;
      const tunnel = createServer().on('connect', (_, client) => {
        client.on('error', () => {});
        if (!isUp) return void client.end('HTTP/1.1 502 Bad Gateway\r\n\r\n');
        client.write('HTTP/1.1 200 OK\r\n\r\n');
        client.pipe(connect(node.kubeletSocket).on('error', () => client.destroy())).pipe(client);
      });
      const udsName = scratch.path('tunnel.sock');
      await once(tunnel.listen(udsName), 'listening');
      onTestFinished(() => void tunnel.close());
      const config = {
        apiVersion: 'apiserver.k8s.io/v1beta1',
        kind: 'EgressSelectorConfiguration',
        egressSelections: [
          { name: 'cluster', connection: { proxyProtocol: 'HTTPConnect', transport: { uds: { udsName } } } },
        ],
      };
      const file = await scratch.write('egress.json', JSON.stringify(config));
      await node.setFault({ apiServerFlags: { 'egress-selector-config-file': file } });
      await expectLogsToFail();
      await diagnose('fail kubelet-tunnel-down');
      isUp = true;
      await expectCure();
    },
  ],
  'kubelet-debug-handlers-off': [
    'a kubelet whose debugging handlers are off, though /healthz answers',
    async ({ node, diagnose, expectLogsToFail, expectCure }) => {
      await node.setFault('no-debug-handlers');
      await expectLogsToFail();
      await diagnose('fail kubelet-debug-handlers-off', { node: 'node1' }, node.users.proxy);
      expect((await diagnose('fail kubelet-debug-handlers-off')).fix).toContain('  enableDebuggingHandlers: true');
      await node.change({ debugHandlers: true });
      await expectCure();
    },
  ],
  'kubelet-kubeconfig-missing': [
    'a kubelet that exits for want of --kubeconfig is told from a stopped one by its unit',
    async ({ node, files, diagnose, expectLogsToFail, expectCure }) => {
      await node.setFault('no-kubeconfig');
      await expectLogsToFail();
      await diagnose('fail kubelet-connection-refused', { kubeletConfig: node.files.kubeletConfig });
      await diagnose('fail kubelet-kubeconfig-missing', files);
      await node.change({ kubeletIdentity: 'node' });
      await expectCure();
    },
  ],
  'kubelet-pod-unknown': [
    'a kubelet that runs alone does not know the pod',
    async ({ node, files, diagnose, expectLogsToFail, expectCure }) => {
      await node.setFault('standalone');
      await expectLogsToFail();
      await diagnose(['fail kubelet-pod-unknown', 'warn kubelet-always-allow']);
      await diagnose(['fail kubelet-kubeconfig-missing', 'warn kubelet-always-allow'], files);
      await node.change({ kubeletIdentity: 'node', authorization: 'Webhook' });
      await expectCure();
    },
  ],
};

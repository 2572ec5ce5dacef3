import { once } from 'node:events';
import { PassThrough, Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import * as k8s from '@kubernetes/client-node';
import { expect, test } from 'vitest';
import { certificateUser, createExecPlugin, until } from '../../lab/index.js';
import { createKubeConfig } from '../../src/client-node/index.js';
import { connectTo, createTestClock, hostOf } from '../support/client.js';
import { owned, testScratch, useNode } from '../support/fixtures.js';
import { describeNeeding } from '../support/needs.js';

describeNeeding(['node'], 'client-node with a real pod', () => {
  const node = useNode();
  const configFor = async (scratch, parts, host = {}) =>
    owned(createKubeConfig({ kubeconfig: await node.writeKubeconfig(parts), host: hostOf(scratch, host) }));

  function sink() {
    const stream = new PassThrough();
    let seen = '';
    stream.on('data', (chunk) => (seen += chunk));
    return { stream, has: (words) => seen.includes(words) };
  }

  async function exec(kc, command, stdin = null) {
    const stdout = new PassThrough();
    const output = text(stdout);
    await new k8s.Exec(kc).exec('default', node.podName, '', command, stdout, null, stdin, false);
    return output;
  }

  test('Exec runs after a certificate rotation, from files and from a plugin', async () => {
    const [scratch, clock] = [await testScratch(), createTestClock()];
    let certificate;
    const rotate = async (groups) => {
      certificate = await node.issueCertificate('rotating', { groups });
      await scratch.write('pair.pem', certificate.cert + certificate.key.reveal());
      clock.advance(61_000);
    };
    await rotate([]);
    const plugin = await owned(
      createExecPlugin(scratch, () => ({ certificate, expiresAt: new Date(clock.now() + 1000) })),
    );
    const files = { 'client-certificate': scratch.path('pair.pem'), 'client-key': scratch.path('pair.pem') };
    const configs = await Promise.all([files, plugin.user].map((user) => configFor(scratch, { user }, { clock })));
    for (const kc of configs)
      await expect(exec(kc, ['true'])).rejects.toMatchObject({ message: expect.stringContaining('403') });
    await rotate(['system:masters']);
    for (const kc of configs) expect(await exec(kc, ['echo', 'rotated'])).toBe('rotated\n');
  });

  test('Exec, Attach, Cp, PortForward and Log each work at the first try after a revocation', async () => {
    const scratch = await testScratch();
    const plugin = await owned(createExecPlugin(scratch, () => node.tokens.mint()));
    const kc = await configFor(scratch, { cluster: node.gate.cluster, user: plugin.user });
    await exec(kc, ['true']);

    node.tokens.revokeAll();
    const large = 'x'.repeat(2 << 20);
    expect((await exec(kc, ['cat'], Readable.from([Buffer.from(large)]))) === large).toBe(true);

    node.tokens.revokeAll();
    const [attached, stdin] = [sink(), new PassThrough()];
    const socket = await new k8s.Attach(kc).attach('default', node.podName, '', attached.stream, null, stdin, false);
    await until(() => stdin.write('ping\n') && attached.has('got ping'));
    socket.close();

    node.tokens.revokeAll();
    await scratch.write('copy/file', 'copied');
    await new k8s.Cp(kc).cpToPod('default', node.podName, '', scratch.path('copy'), '/tmp');
    await until(async () => (await exec(kc, ['cat', '/tmp/file'])) === 'copied');

    node.tokens.revokeAll();
    const [page, request] = [sink(), new PassThrough()];
    await new k8s.PortForward(kc).portForward('default', node.podName, [8080], page.stream, null, request);
    request.write('GET / HTTP/1.0\r\n\r\n');
    await until(() => page.has('hello over http'));

    node.tokens.revokeAll();
    const log = sink();
    await new k8s.Log(kc).log('default', node.podName, '', log.stream, { follow: true });
    await until(() => log.has('hello from demo'));
    expect(plugin.runs()).toBe(6);
  });

  test("connect()'s upgrade reaches the pod too", async () => {
    const user = certificateUser(await node.issueCertificate('admin', { groups: ['system:masters'] }));
    const kube = await connectTo(await testScratch(), { cluster: node.cluster, user });
    const path = `/api/v1/namespaces/default/pods/${node.podName}/exec?stdout=1&command=echo&command=upgraded`;
    const { socket, headers } = await kube.upgrade(path, {
      headers: { 'sec-websocket-protocol': 'v4.channel.k8s.io' },
    });
    expect(headers.get('sec-websocket-protocol')).toBe('v4.channel.k8s.io');
    let frames = '';
    await once(
      socket.on('data', (chunk) => (frames += chunk).includes('Success') && socket.destroy()),
      'close',
    );
    expect(frames).toContain('upgraded');
  });
});

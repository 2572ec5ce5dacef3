import { createServer } from 'node:net';
import tls from 'node:tls';
import { describe, expect, onTestFinished, test } from 'vitest';
import {
  CLI,
  findProgram,
  freePort,
  kubeconfigText,
  listen,
  signLoopbackCertificate,
  startFakeServer,
  startHttpProxy,
  startHttpServer,
  startSilentListener,
  startSocksProxy,
  until,
} from '../../lab/index.js';
import { createSession } from '../../src/client/session.js';
import { createHost } from '../../src/core/host.js';
import { createAuthority, signCertificate } from '../../src/pki/create.js';
import { chooseProxy } from '../../src/transport/proxy.js';
import { loadTrust } from '../../src/transport/trust.js';
import { connectTo, createTestClock, echoLogin, failureOf } from '../support/client.js';
import { owned, testScratch } from '../support/fixtures.js';
import { describeNeeding } from '../support/needs.js';

const authority = await createAuthority({ commonName: 'test-ca' });
const trusting = (server) => ({ server, 'certificate-authority-data': btoa(authority.cert) });
const DAY = 86_400_000;

async function reach(cluster, host = {}) {
  return (await connectTo(await testScratch(), { cluster }, { host })).fetch('/');
}
const codeOf = async (cluster, host?) => (await failureOf(reach(cluster, host))).code;
const failingLookup = (code) => (_name, _options, done) => done(Object.assign(new Error(code), { code }));

describe('a failure names its cause', () => {
  test('on the network', async () => {
    const named = trusting('https://cluster.invalid');
    expect(await codeOf(named, { lookup: failingLookup('ENOTFOUND') })).toBe('dns-failed');
    expect(await codeOf(named, { lookup: failingLookup('ENETUNREACH') })).toBe('network-unreachable');
    expect(await codeOf(trusting(`https://127.0.0.1:${await freePort()}`))).toBe('connection-refused');
    const banner = await owned(
      listen(
        createServer((socket) => socket.end('SSH-2.0\r\n')),
        'http',
      ),
    );
    expect(await codeOf({ server: banner.url })).toBe('not-http');
  });

  test('when a step never ends', async () => {
    const dialSlowly = async (server, lookup?) => {
      const { target } = await connectTo(await testScratch(), { cluster: trusting(server) });
      const session = await owned(createSession(target, createHost({ env: {}, lookup }), { dialTimeout: 500 }));
      return (await failureOf(session.request({ method: 'GET', path: '/' }))).code;
    };
    expect(await dialSlowly('https://cluster.invalid', () => {})).toBe('connection-timeout');
    expect(await dialSlowly((await owned(startSilentListener())).url)).toBe('tls-timeout');
  });

  test.each([
    ['tls-name-mismatch', { commonName: '127.0.0.1', ipAddresses: [], dnsNames: ['other'] }],
    ['tls-certificate-expired', { notBefore: new Date(Date.now() - 2 * DAY), notAfter: new Date(Date.now() - DAY) }],
    [
      'tls-certificate-not-yet-valid',
      { notBefore: new Date(Date.now() + DAY), notAfter: new Date(Date.now() + 2 * DAY) },
    ],
    ['tls-certificate-invalid', { usage: 'client' }],
  ])('in the certificate: %s', async (code, options) => {
    const usual = { commonName: 'server', usage: 'server', ipAddresses: ['127.0.0.1'] };
    const certificate = await signCertificate(authority, { ...usual, ...options });
    let requests = 0;
    const server = await owned(startFakeServer(() => requests++, { authority, certificate }));
    expect(await codeOf(server.cluster)).toBe(code);
    expect(requests).toBe(0);
  });

  test('in the handshake', async () => {
    const remade = await owned(
      startFakeServer(echoLogin, { authority: await createAuthority({ commonName: 'test-ca' }) }),
    );
    expect(await failureOf(reach(trusting(remade.url)))).toMatchObject({
      code: 'tls-unknown-authority',
      evidence: expect.arrayContaining([expect.stringContaining('The names agree but the keys do not')]),
    });
    const plain = await owned(startHttpServer(echoLogin));
    expect(await codeOf(trusting(`https://${plain.address}`))).toBe('tls-not-tls');
    const rude = await owned(
      listen(
        createServer((socket) => socket.resume().end()),
        'https',
      ),
    );
    expect(await codeOf(trusting(rude.url))).toBe('tls-handshake-failed');
    const { cert, key } = await signLoopbackCertificate(authority);
    const strict = await owned(listen(tls.createServer({ cert, key: key.reveal(), requestCert: true }), 'https'));
    expect(await codeOf(trusting(strict.url))).toBe('tls-client-rejected');
  });

  test.each([startHttpProxy, startSocksProxy])('at a proxy (%#), and never shows its password', async (start) => {
    const server = await owned(startFakeServer(echoLogin, { authority }));
    const proxy = await owned(start({ targets: [server.url], auth: 'user:p@ss/word' }));
    const through = (login, address = server.url) => ({
      ...trusting(address),
      'proxy-url': proxy.url.replace('//', `//${login}`),
    });
    expect((await reach(through('user:p%40ss%2Fword@'))).status).toBe(200);
    const refused = await failureOf(reach(through('user:sample-secret@')));
    expect(refused.code).toBe('proxy-auth-required');
    expect(JSON.stringify(refused) + refused.message).not.toContain('sample-secret');
    expect(await codeOf(through(''))).toBe('proxy-auth-required');
    expect(await codeOf(through('user:p%40ss%2Fword@', `https://127.0.0.1:${await freePort()}`))).toBe('proxy-refused');
    await proxy.close();
    expect(await codeOf(through(''))).toBe('proxy-unreachable');
  });
});

describeNeeding(['mounts', 'ipv6'], 'a machine whose only outside address is IPv6', () => {
  test('resolves an IPv4 entry of /etc/hosts', async () => {
    const scratch = await testScratch();
    await scratch.write('hosts', '127.0.0.1 localhost cluster.test\n');
    for (const name of ['ip', 'mount']) await scratch.link(name, findProgram(name));
    const script = `mount --bind hosts /etc/hosts && ip link set lo up && ip address add fd00::1/64 dev lo &&
      for name in localhost cluster.test; do "$@" request --server "https://$name:1" --kubeconfig config /; done`;
    await scratch.write('config', kubeconfigText({ cluster: { server: 'https://localhost:1' }, user: { token: 't' } }));
    const command = ['--net', '--mount', 'sh', '-c', script, 'sh', process.execPath, CLI];
    const { stderr } = await scratch.run(findProgram('unshare'), command);
    expect(stderr.match(/nothing listens at \S+/g), stderr).toHaveLength(2);
  });
});

test("on Windows, Node's roots apply beside the few of the system's store", async () => {
  const original = tls.getCACertificates;
  tls.getCACertificates = () => [authority.cert];
  onTestFinished(() => void (tls.getCACertificates = original));
  const env = { SSL_CERT_FILE: 'absent', SSL_CERT_DIR: 'absent' };
  const rootsOn = async (platform) => (await loadTrust(undefined, createHost({ platform, env }))).anchors;
  expect(new Set(await rootsOn('win32'))).toEqual(new Set([authority.cert, ...tls.rootCertificates]));
  expect(await rootsOn('darwin')).toEqual([authority.cert]);
});

test('a rotated CA file is picked up, and an unusable one is passed over', async () => {
  const [scratch, clock, server] = [await testScratch(), createTestClock(), await owned(startFakeServer(echoLogin))];
  const cluster = { server: server.url, 'certificate-authority': await scratch.write('ca.crt', authority.cert) };
  const kube = await connectTo(scratch, { cluster }, { host: { clock } });
  expect((await failureOf(kube.fetch('/'))).code).toBe('tls-unknown-authority');
  for (const content of [server.authority.cert, 'half writ']) {
    await scratch.write('ca.crt', content);
    clock.advance(1000);
    expect(await (await kube.fetch('/')).json()).toBeNull();
  }
  expect(server.connections()).toBe(2);
});

test.each([
  ['https://a.corp.test', '', true],
  ['https://a.corp.test', '*', false],
  ['https://a.corp.test', 'x, CORP.test', false],
  ['https://acorp.test', 'corp.test', true],
  ['https://corp.test', '.corp.test', true],
  ['https://a.corp.test', '*.corp.test', false],
  ['https://corp.test:6443', 'corp.test:443', true],
  ['https://corp.test', 'corp.test:443', false],
  ['https://10.1.2.3', '10.0.0.0/8', false],
  ['https://11.1.2.3', '10.0.0.0/8,11.1.2.3/99,3', true],
  ['https://[fd00::1]:6443', 'fd00::/8', false],
  ['https://[fd00::1]:6443', '[fd00:0::1]:6443', false],
  ['https://LOCALHOST', '', false],
  ['https://127.8.8.8', '', false],
  ['https://0.0.0.0', '', true],
  ['http://corp.test', '', false],
])('%s with NO_PROXY=%s goes through HTTPS_PROXY: %s', (server, list, proxied) => {
  const proxy = chooseProxy({ server }, { platform: 'linux', env: { https_proxy: 'proxy.test:3128', no_proxy: list } });
  expect(proxy?.port).toBe(proxied ? 3128 : undefined);
});

describe('a burst of requests', () => {
  test('on HTTP/1.1 opens 32 connections at a time, and those waiting share the failure of them all', async () => {
    const silent = await owned(startSilentListener());
    const kube = await connectTo(
      await testScratch(),
      { cluster: trusting(silent.url) },
      { host: { env: { DISABLE_HTTP2: '1' } } },
    );
    const controller = new AbortController();
    const failures = Array.from({ length: 200 }, () => failureOf(kube.fetch('/')));
    const impatient = kube.fetch('/', { signal: controller.signal });
    await until(() => silent.connections() >= 32);
    controller.abort();
    await expect(impatient).rejects.toMatchObject({ name: 'AbortError' });
    silent.dropConnections();
    expect(new Set((await Promise.all(failures)).map(({ code }) => code))).toEqual(new Set(['tls-handshake-failed']));
    expect(silent.connections()).toBe(32);
  });

  test('loses only its own request to one connection that fails', async () => {
    const server = await owned(startFakeServer(echoLogin));
    server.server.once('connection', (socket) => socket.destroy());
    const kube = await connectTo(await testScratch(), { cluster: server.cluster });
    const outcomes = await Promise.allSettled(Array.from({ length: 50 }, () => kube.fetch('/')));
    expect(outcomes.filter(({ status }) => status === 'rejected')).toHaveLength(1);
  });

  test('is not held up by any number of open watches', async () => {
    const server = await owned(startFakeServer((_request, response) => response.flushHeaders()));
    const kube = await connectTo(await testScratch(), { cluster: server.cluster });
    await Promise.all(Array.from({ length: 100 }, () => kube.fetch('/')));
    expect(server.openConnections()).toBe(100);
  });
});

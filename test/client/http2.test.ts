import { once } from 'node:events';
import { constants } from 'node:http2';
import { createServer } from 'node:net';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import tls from 'node:tls';
import { describe, expect, test } from 'vitest';
import {
  kubeconfigText,
  listen,
  sendJson,
  signLoopbackCertificate,
  startFakeServer,
  startHttpProxy,
  startRelay,
  startSocksProxy,
  until,
} from '../../lab/index.js';
import { createAuthority, signCertificate } from '../../src/pki/create.js';
import { grantIn, machine, open, startRun } from '../gateway/support.js';
import { connectTo, createTestClock, failureOf } from '../support/client.js';
import { readerScratch, runModuleExample } from '../support/examples.js';
import { owned, testScratch } from '../support/fixtures.js';

const MIB = 1 << 20;
const QUICK_PINGS = { HTTP2_READ_IDLE_TIMEOUT_SECONDS: '1', HTTP2_PING_TIMEOUT_SECONDS: '2' };

const echo = async (request, response) => {
  const { httpVersion, rawHeaders } = request;
  sendJson(response, 200, { httpVersion, rawHeaders, size: (await text(request)).length });
};
const hold = (_request, response) => response.writeHead(200).write('first\n');
const jsonOf = async (pending) => (await pending).json();
const times = (count, work) => Promise.all(Array.from({ length: count }, (_, index) => work(index)));

async function serve(handler, { http2 = {}, user = {}, env = {} } = {}) {
  const server = await owned(startFakeServer(handler, { http2 }));
  return { server, kube: await connectTo(await testScratch(), { cluster: server.cluster, user }, { host: { env } }) };
}

describe('the protocol', () => {
  test.each([
    [{}, '2.0'],
    [{ DISABLE_HTTP2: '' }, '2.0'],
    [{ DISABLE_HTTP2: 'false' }, '1.1'],
  ])('with %o is %s', async (env, version) => {
    const { kube } = await serve(echo, { env });
    expect((await jsonOf(kube.fetch('/'))).httpVersion).toBe(version);
  });

  test('is HTTP/2 through each kind of proxy, and an idle connection lets the process exit', async () => {
    const [scratch, server] = [await readerScratch(), await owned(startFakeServer(echo, { http2: {} }))];
    const [targets, certificate] = [[server.url], await signLoopbackCertificate(server.authority)];
    const proxies = [
      startHttpProxy({ targets }),
      startHttpProxy({ targets, certificate }),
      startSocksProxy({ targets }),
    ];
    const urls = [undefined, ...(await Promise.all(proxies.map(owned))).map(({ url }) => url)];
    for (const [index, url] of urls.entries()) {
      const cluster = { ...server.cluster, 'proxy-url': url };
      await scratch.write(`config-${index}`, kubeconfigText({ cluster }));
    }
    const code = `import { connect } from 'kubecred';
      for (const index of [0, 1, 2, 3]) {
        const kube = await connect({ kubeconfig: 'config-' + index });
        await kube.fetch('/unread');
        await new Promise((resolve) => setTimeout(resolve, 20));
        console.log((await (await kube.fetch('/')).json()).httpVersion);
      }`;
    const result = await runModuleExample(scratch, code, { timeoutMs: 40_000 });
    expect(result).toMatchObject({ code: 0, stdout: '2.0\n'.repeat(4), stderr: '' });
  });

  test('is HTTP/1.1 for an upgrade and for a very large token', async () => {
    const token = 't'.repeat(100_000);
    const { kube, server } = await serve(echo);
    server.server.maxHeaderSize = MIB;
    server.server.on('upgrade', (_request, socket) =>
      socket.write('HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: x\r\n\r\n'),
    );
    expect((await jsonOf(kube.fetch('/'))).httpVersion).toBe('2.0');
    expect((await kube.upgrade('/exec')).headers.get('upgrade')).toBe('x');
    const seen = await jsonOf(kube.fetch('/', { headers: { authorization: token } }));
    expect([seen.httpVersion, seen.rawHeaders.includes(token)]).toEqual(['1.1', true]);
  });
});

test('headers keep their repeats and their bytes, and lose what belongs to one connection', async () => {
  const user = { token: 't'.repeat(20_000), as: 'zoë', 'as-groups': ['a,b', 'c'] };
  const warnings = Array.from({ length: 200 }, (_, index) => `299 - "${index}"`);
  const { kube } = await serve(
    (request, response) => echo(request, response.setHeader('warning', warnings) ?? response),
    { user },
  );
  const response = await kube.fetch('/', {
    headers: { connection: 'close', 'keep-alive': '5', te: 'gzip', host: 'x' },
  });
  const { httpVersion, rawHeaders } = await response.json();
  const valuesOf = (name) => rawHeaders.filter((_, index) => index % 2 === 1 && rawHeaders[index - 1] === name);
  expect(httpVersion).toBe('2.0');
  expect(valuesOf('impersonate-group')).toEqual(['a,b', 'c']);
  expect(Buffer.from(valuesOf('impersonate-user')[0], 'latin1').toString()).toBe('zoë');
  expect(valuesOf('authorization')).toEqual([`Bearer ${user.token}`]);
  expect(['connection', 'keep-alive', 'te', 'host'].flatMap(valuesOf)).toEqual([]);
  expect([response.statusText, response.headers.get('warning')]).toEqual(['OK', warnings.join(', ')]);
});

test('a header that HTTP does not allow is refused, and does not reach a shared connection', async () => {
  const { kube, server } = await serve(echo);
  expect((await failureOf(kube.fetch('/', { headers: { 'x-own': 'a\u0001b' } }))).code).toBe('usage');
  expect(server.connections()).toBe(0);
});

describe('streams', () => {
  test("watches beyond the server's limit get more connections, and none waits", async () => {
    const { kube, server } = await serve(hold, { http2: { settings: { maxConcurrentStreams: 10 } } });
    let ended = 0;
    server.server.on('request', (request) => request.on('close', () => (ended += 1)));
    const watches = await times(45, () => kube.fetch('/'));
    expect(server.connections()).toBe(5);
    const closed = [];
    server.server.on('request', (request) => request.on('close', () => closed.push(request.stream.rstCode)));
    await Promise.all(watches.map(({ body }) => body.cancel()));
    await until(() => ended === 45);
    await sleep(100);
    const controller = new AbortController();
    const bodies = await times(45, async () => ({
      body: (await kube.fetch('/', { signal: controller.signal })).text(),
    }));
    controller.abort('enough');
    await Promise.all(bodies.map(({ body }) => expect(body).rejects.toBe('enough')));
    await until(() => closed.length === 45);
    expect([server.connections(), new Set(closed)]).toEqual([5, new Set([constants.NGHTTP2_CANCEL])]);
  });

  test('a burst of reads does not wait for the server to state its limit, but a second write does', async () => {
    const { cert, key } = await signLoopbackCertificate(await createAuthority({ commonName: 'mute' }));
    const countRequests = async (init) => {
      let received = Buffer.alloc(0);
      const mute = tls.createServer({ cert, key: key.reveal(), ALPNProtocols: ['h2'] }, (socket) =>
        socket.on('data', (chunk) => (received = Buffer.concat([received, chunk]))).on('error', () => {}),
      );
      const { url } = await owned(listen(mute, 'https'));
      const kube = await connectTo(await testScratch(), { cluster: { server: url, 'insecure-skip-tls-verify': true } });
      for (let count = 0; count < 120; count++) kube.fetch('/', init).catch(() => {});
      // RFC 9113: frames follow a preface of 24 bytes. Type 1 starts a request.
      const started = () => {
        const types = [];
        for (let at = 24; at + 9 <= received.length; at += 9 + received.readUIntBE(at, 3)) types.push(received[at + 3]);
        return types.filter((type) => type === 1).length;
      };
      await until(() => started() > 0);
      await sleep(200);
      return started();
    };
    expect([await countRequests(), await countRequests({ method: 'POST', body: 'x' })]).toEqual([100, 1]);
  });

  test.each(['TLSv1.2', 'TLSv1.3'])(
    'reads beyond a low limit move to other connections, over %s',
    async (maxVersion) => {
      const seen = [];
      const { kube, server } = await serve(
        (request, response) => (seen.push(request.method), hold(request, response)),
        {
          http2: { maxVersion, settings: { maxConcurrentStreams: 1 } },
        },
      );
      const replies = await times(12, (index) => kube.fetch('/', { method: index % 4 === 0 ? 'POST' : 'GET' }));
      expect(replies.map(({ status }) => status)).toEqual(Array(12).fill(200));
      expect([seen.length, seen.filter((method) => method === 'POST').length, server.connections()]).toEqual([
        12, 3, 12,
      ]);
    },
  );

  test('unread bodies hold their server back, and stall nothing else', async () => {
    let written = 0;
    const { kube } = await serve(
      async (request, response) => {
        if (request.url === '/small') return response.end('ok');
        for (let count = 0; count < 64; count++, written++) {
          if (!response.write(Buffer.alloc(MIB / 4))) await once(response, 'drain');
        }
        response.end();
      },
      { http2: { maxSessionMemory: 1000 } },
    );
    const [first] = await times(20, () => kube.fetch('/large'));
    await until(() => written >= 20 * 3);
    expect(await (await kube.fetch('/small')).text()).toBe('ok');
    expect(written).toBeLessThan(20 * 8);
    expect((await first.arrayBuffer()).byteLength).toBe(16 * MIB);
  });

  test('large uploads get a connection each, which is then used again', async () => {
    const { kube, server } = await serve(echo);
    const body = 'x'.repeat(3 * MIB);
    const upload = async () => (await jsonOf(kube.fetch('/', { method: 'POST', body }))).size;
    expect(await times(8, upload)).toEqual(Array(8).fill(3 * MIB));
    await sleep(100);
    expect([await upload(), server.connections()]).toEqual([3 * MIB, 8]);
  });

  test.each([
    ['a reset', {}, ({ stream }) => stream.destroy(new Error('broken'))],
    ['a reset that names no error', { 'content-length': 100 }, ({ stream }) => stream.destroy()],
    ['the same, with no length stated', {}, ({ stream }) => stream.destroy()],
    ['a closed connection', {}, (_request, server) => server.dropConnections()],
    ['a GOAWAY with an error', {}, ({ stream }) => stream.session.goaway(constants.NGHTTP2_INTERNAL_ERROR)],
  ])('a body cut short by %s is an error', async (_, headers, cut) => {
    let seen;
    const { kube, server } = await serve((request, response) =>
      response.writeHead(200, headers).write('half', () => (seen = request)),
    );
    const response = await kube.fetch('/');
    cut(await until(() => seen), server);
    expect((await failureOf(response.text())).code).toBe('connection-lost');
  });

  test('a body that is awaited before its first byte arrives whole, or fails if it is cut short', async () => {
    const open = {};
    const { kube } = await serve(({ url }, response) => (open[url] = response).flushHeaders());
    const [whole, cut] = [(await kube.fetch('/whole')).text(), failureOf((await kube.fetch('/cut')).text())];
    open['/whole'].end('x'.repeat(3 * MIB));
    open['/cut'].write('half', () => open['/cut'].stream.destroy(new Error('broken')));
    expect([(await whole).length, (await cut).code]).toEqual([3 * MIB, 'connection-lost']);
  });

  test('a whole answer can still be read after its connection has closed', async () => {
    const { kube, server } = await serve(({ url }, response) => response.end(url === '/' ? 'x'.repeat(500_000) : ''));
    const response = await kube.fetch('/');
    for (const _ of [1, 2, 3]) await sleep(50).then(() => kube.fetch('/after'));
    server.dropConnections();
    await sleep(100);
    expect((await response.text()).length).toBe(500_000);
  });

  test('an upload that is given up never looks complete', async () => {
    let stream;
    const { kube, server } = await serve(() => {});
    server.server.on('stream', (given) => (stream = given.on('error', () => {})));
    const controller = new AbortController();
    const body = new ReadableStream({ start: (source) => source.enqueue(new Uint8Array(9 * MIB)) });
    const sent = kube.fetch('/', { method: 'POST', body, signal: controller.signal }).catch((reason) => reason);
    let [size, endedWhileOpen] = [0, false];
    (await until(() => stream))
      .on('data', (chunk) => (size += chunk.length))
      .on('end', () => (endedWhileOpen = !stream.closed))
      .resume();
    await until(() => size === 9 * MIB);
    controller.abort('enough');
    expect(await sent).toBe('enough');
    await until(() => stream.closed);
    expect([endedWhileOpen, stream.rstCode > 0]).toEqual([false, true]);
  });

  test('close() ends a running watch', async () => {
    const { kube } = await serve(hold);
    const body = failureOf((await kube.fetch('/')).text());
    await kube.close();
    expect((await body).code).toBe('connection-closed');
  });
});

describe('a request is sent again', () => {
  test.each([
    ['POST', 'a reset', ({ stream }) => stream.close(constants.NGHTTP2_HTTP_1_1_REQUIRED)],
    ['GET', 'a GOAWAY', ({ stream }) => stream.session.goaway(constants.NGHTTP2_HTTP_1_1_REQUIRED)],
  ])('on HTTP/1.1 if it is a %s and %s asks for that, as are all later ones', async (method, _, refuse) => {
    let refusals = 0;
    const { kube } = await serve((request, response) =>
      request.stream ? (refusals++, refuse(request)) : echo(request, response),
    );
    const body = method === 'POST' ? 'abc' : undefined;
    for (const _ of [1, 2]) {
      expect(await jsonOf(kube.fetch('/', { method, body }))).toMatchObject({ httpVersion: '1.1', size: body ? 3 : 0 });
    }
    expect(refusals).toBe(1);
  });

  test('if its stream is refused, even a write, but not for ever', async () => {
    const seen = [];
    const { kube } = await serve((request, response) => {
      const refuses = seen.push(request.url) < 3 || request.url === '/never';
      return refuses ? request.stream.close(constants.NGHTTP2_REFUSED_STREAM) : echo(request, response);
    });
    expect((await jsonOf(kube.fetch('/', { method: 'POST', body: 'abc' }))).size).toBe(3);
    expect((await failureOf(kube.fetch('/never'))).code).toBe('connection-lost');
    expect(seen).toHaveLength(3 + 7);
  });

  test('if a GOAWAY leaves it out, and so each write of a burst takes effect once', async () => {
    const done = [];
    const { kube } = await serve(({ stream, url }, response) => {
      if (stream.id > 3) return;
      if (stream.id === 3) stream.session.goaway(0, 3);
      response.end(String(done.push(url)));
    });
    await times(30, async (index) => (await kube.fetch(`/${index}`, { method: 'POST', body: 'x' })).text());
    expect([done.length, new Set(done).size]).toEqual([30, 30]);
  });

  test('if it is a read whose connection breaks, but never if it is a write', async () => {
    const methods = [];
    const { kube, server } = await serve(({ method, stream }, response) =>
      methods.push(method) && stream.id > 1 ? server.dropConnections() : response.end('ok'),
    );
    for (const _ of [1, 2]) expect(await (await kube.fetch('/')).text()).toBe('ok');
    expect((await failureOf(kube.fetch('/', { method: 'POST' }))).code).toBe('connection-lost');
    expect(methods).toEqual(['GET', 'GET', 'GET', 'POST']);
  });
});

test('a quiet watch outlives its health checks, also after a GOAWAY, and ends when the connection is dead', async () => {
  const server = await owned(startFakeServer(hold, { http2: {} }));
  const relay = await owned(startRelay(server.url));
  const cluster = { ...server.cluster, server: relay.url };
  const kube = await connectTo(await testScratch(), { cluster }, { host: { env: QUICK_PINGS } });
  const opened = once(server.server, 'session');
  let outcome;
  void failureOf((await kube.fetch('/')).text()).then((error) => (outcome = error));
  const [session] = await opened;
  await once(session, 'remoteSettings');
  await once(session, 'ping');
  session.goaway();
  for (const _ of [1, 2]) await once(session, 'remoteSettings');
  expect(outcome).toBeUndefined();
  relay.stall();
  expect(await until(() => outcome)).toMatchObject({
    code: 'connection-lost',
    message: expect.stringContaining('stopped answering'),
  });
});

test('a new client certificate gets a new connection, and the old one closes after its last watch', async () => {
  const handler = (request, response) => response.write(request.socket.getPeerCertificate().subject.CN);
  const [scratch, clock, server] = [
    await testScratch(),
    createTestClock(),
    await owned(startFakeServer(handler, { http2: {} })),
  ];
  const issue = async (commonName) => {
    const { cert, key } = await signCertificate(server.authority, { commonName, usage: 'client' });
    await scratch.write('login.pem', cert + key.reveal());
  };
  await issue('old');
  const user = { 'client-certificate': 'login.pem', 'client-key': 'login.pem' };
  const kube = await connectTo(scratch, { cluster: server.cluster, user }, { host: { clock } });
  const watch = async () => {
    const reader = (await kube.fetch('/')).body.getReader();
    return { reader, name: Buffer.from((await reader.read()).value).toString() };
  };
  const before = await watch();
  await issue('new');
  clock.advance(2000);
  expect([before.name, (await watch()).name, server.openConnections()]).toEqual(['old', 'new', 2]);
  await before.reader.cancel();
  await until(() => server.openConnections() === 1);
});

describe('a burst shares one dial', () => {
  test('and its failure, after one more try', async () => {
    const rude = await owned(
      listen(
        createServer((socket) => socket.resume().end()),
        'https',
      ),
    );
    const kube = await connectTo(await testScratch(), {
      cluster: { server: rude.url, 'insecure-skip-tls-verify': true },
    });
    const codes = await times(50, async () => (await failureOf(kube.fetch('/'))).code);
    expect([new Set(codes), rude.connections()]).toEqual([new Set(['tls-handshake-failed']), 2]);
  });

  test('which goes on when the request that began it is given up', async () => {
    const server = await owned(startFakeServer(echo, { http2: {} }));
    const relay = await owned(startRelay(server.url, { roundTripMs: 50 }));
    const controller = new AbortController();
    const onEvent = ({ step }) => step === 'network' && setImmediate(() => controller.abort('enough'));
    const kube = await connectTo(
      await testScratch(),
      { cluster: { ...server.cluster, server: relay.url } },
      { host: { onEvent } },
    );
    const [first, second] = await Promise.allSettled([kube.fetch('/', { signal: controller.signal }), kube.fetch('/')]);
    expect([first.reason, second.value.status, relay.connections()]).toEqual(['enough', 200, 1]);
  });
});

test('a server that wants a client certificate is named as the cause', async () => {
  const { kube } = await serve(echo, { http2: { rejectUnauthorized: true } });
  const codes = await times(3, async () => (await failureOf(kube.fetch('/'))).code);
  expect(codes).toEqual(Array(3).fill('tls-client-rejected'));
});

test('the gateway forwards between HTTP/1.1 and HTTP/2, with repeated headers and no pseudo-headers', async () => {
  const handler = (request, response) =>
    echo(request, response.setHeader('warning', ['299 - "a"', '299 - "b"']) ?? response);
  const [server, token] = [await owned(startFakeServer(handler, { http2: {} })), 't'.repeat(20_000)];
  const { file } = await startRun(await machine({ cluster: server.cluster, user: { token } }), [], {
    env: { DISABLE_HTTP2: '' },
  });
  const headers = {
    'impersonate-user': 'u',
    'impersonate-group': ['a', 'b'],
    connection: 'keep-alive, x-hop',
    'x-hop': '1',
    te: 'gzip',
  };
  const request = open(grantIn(file), '/', { method: 'PUT', headers });
  request.write('chunked');
  const [response] = await once(request.end(), 'response');
  const { httpVersion, rawHeaders, size } = JSON.parse(await text(response));
  const names = rawHeaders.filter((name, index) => index % 2 === 0 && !name.startsWith(':'));
  expect([httpVersion, size, rawHeaders.includes(`Bearer ${token}`)]).toEqual(['2.0', 7, true]);
  expect(names.toSorted()).toEqual([
    'authorization',
    'content-length',
    'impersonate-group',
    'impersonate-group',
    'impersonate-user',
    'user-agent',
  ]);
  expect(response.headersDistinct.warning).toEqual(['299 - "a"', '299 - "b"']);
});

test('a redirect that drops the body drops the length that the caller gave too', async () => {
  const { kube } = await serve((request, response) =>
    request.url === '/see' ? response.writeHead(303, { location: '/end' }).end() : echo(request, response),
  );
  const init = { method: 'POST', body: 'x', headers: { 'content-length': '1' } };
  expect(await jsonOf(kube.fetch('/see', init))).toMatchObject({ httpVersion: '2.0', size: 0 });
});

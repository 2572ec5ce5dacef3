import { getEventListeners, once } from 'node:events';
import { text } from 'node:stream/consumers';
import { createGzip } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { createExecPlugin, sendJson, startFakeServer, until } from '../../lab/index.js';
import { connectTo, connectToFake, failureOf } from '../support/client.js';
import { readerScratch, runModuleExample } from '../support/examples.js';
import { owned, testScratch } from '../support/fixtures.js';

const echo = async (request, response) => {
  const { method, url, headers } = request;
  sendJson(response, 200, { method, url, headers, body: await text(request) });
};
const hold = (_request, response) => response.writeHead(200).write('first\n');

describe('fetch', () => {
  test('takes a path, a URL or a Request, and gives a standard Response', async () => {
    const { kube, server } = await connectToFake(echo);
    const request = new Request(`${server.url}/a?b=c`, { method: 'PUT', body: 'é', headers: { 'x-own': '1' } });
    const response = await kube.fetch(request);
    expect(response).toBeInstanceOf(Response);
    expect(response).toMatchObject({ ok: true, url: `${server.url}/a?b=c`, redirected: false });
    expect(response.clone().url).toBe(response.url);
    expect(await response.clone().json()).toMatchObject({ method: 'PUT', body: 'é', headers: { 'x-own': '1' } });
    expect(JSON.parse(await response.text()).url).toBe('/a?b=c');
    expect(response.bodyUsed).toBe(true);
    expect((await (await kube.fetch(new URL('/x', server.url))).json()).url).toBe('/x');
    expect((await (await kube.fetch('a b')).json()).url).toBe('/a%20b');
  });

  test.each([
    ['bytes', new TextEncoder().encode('abc'), 'abc'],
    ['a form', new URLSearchParams({ a: 'b c' }), 'a=b+c'],
    ['a stream too large to hold', new Blob(['x'.repeat(9 << 20)]).stream(), 'x'.repeat(9 << 20)],
  ])('sends %s as a body', async (_, body, sent) => {
    const { kube } = await connectToFake(echo);
    expect((await (await kube.fetch('/', { method: 'DELETE', body })).json()).body === sent).toBe(true);
  });

  test('gives no body for HEAD and 204, and keeps the connection', async () => {
    const { kube, server } = await connectToFake(({ url }, response) => response.writeHead(Number(url.slice(1))).end());
    expect((await kube.fetch('/204')).body).toBeNull();
    await new Promise(setImmediate);
    expect((await kube.fetch('/200', { method: 'HEAD' })).body).toBeNull();
    expect(server.connections()).toBe(1);
  });

  test('hands over each gzipped event as it arrives', async () => {
    const { kube } = await connectToFake((_request, response) => {
      const gzip = createGzip();
      gzip.pipe(response.writeHead(200, { 'content-encoding': 'gzip' }));
      gzip.write('event\n', () => gzip.flush());
    });
    const { value } = await (await kube.fetch('/')).body.getReader().read();
    expect(Buffer.from(value).toString()).toBe('event\n');
  });

  test('reports a damaged gzip body, and a body that is cut short', async () => {
    const { kube } = await connectToFake(({ url }, response) => {
      if (url === '/gzip') return response.writeHead(200, { 'content-encoding': 'gzip' }).end('not gzip');
      response.writeHead(200, { 'content-length': 100 }).write('half', () => response.destroy());
    });
    expect((await failureOf(kube.fetch('/gzip').then((r) => r.text()))).code).toBe('api-response-invalid');
    expect((await failureOf(kube.fetch('/cut').then((r) => r.text()))).code).toBe('connection-lost');
  });

  test("an abort ends the wait or the body with the signal's reason, and frees the connection", async () => {
    const { kube, server } = await connectToFake(
      (request, response) => request.url === '/body' && hold(request, response),
    );
    await expect(kube.fetch('/head', { signal: AbortSignal.timeout(200) })).rejects.toMatchObject({
      name: 'TimeoutError',
    });
    const controller = new AbortController();
    const body = (await kube.fetch('/body', { signal: controller.signal })).text();
    controller.abort();
    await expect(body).rejects.toMatchObject({ name: 'AbortError' });
    await (await kube.fetch('/body')).body.cancel();
    await until(() => server.openConnections() === 0);
  });

  test('an abort whose reason is not an Error ends a gzipped body too', async () => {
    const { kube } = await connectToFake((_request, response) =>
      response.writeHead(200, { 'content-encoding': 'gzip' }).flushHeaders(),
    );
    const controller = new AbortController();
    const body = (await kube.fetch('/', { signal: controller.signal })).text();
    controller.abort('enough');
    await expect(body).rejects.toBe('enough');
  });

  test('requests that share a signal share one listener, and leave none behind', async () => {
    const { kube } = await connectToFake(hold);
    const { signal } = new AbortController();
    const post = () => kube.fetch('/', { method: 'POST', body: new Uint8Array(1), signal });
    const responses = await Promise.all(Array.from({ length: 12 }, post));
    expect(getEventListeners(signal, 'abort')).toHaveLength(1);
    await Promise.all(responses.map(({ body }) => body.cancel()));
    await until(() => getEventListeners(signal, 'abort').length === 0);
  });

  test('takes an empty body labelled gzip and a stray byte in the status line, and refuses CONNECT', async () => {
    const { kube } = await connectToFake(({ socket }) =>
      socket.end('HTTP/1.1 200 O\u0001K\r\nContent-Encoding: gzip\r\nContent-Length: 0\r\n\r\n'),
    );
    const response = await kube.fetch('/');
    expect([response.statusText, await response.text()]).toEqual(['OK', '']);
    expect((await failureOf(kube.fetch('/', { method: 'CONNECT' }))).code).toBe('usage');
  });

  test('a live body that fails during the login fails its request, and a failed login cancels one', async () => {
    const [scratch, server] = [await testScratch(), await owned(startFakeServer(echo))];
    let source;
    let cancelled = false;
    const plugin = await owned(createExecPlugin(scratch, () => (source.error(new Error('mine')), { token: 't' })));
    const post = async (user, body) =>
      (await connectTo(await testScratch(), { cluster: server.cluster, user })).fetch('/', { method: 'POST', body });
    const absent = { exec: { ...plugin.user.exec, command: 'absent' } };
    await Promise.all([
      expect(post(plugin.user, new ReadableStream({ start: (given) => (source = given) }))).rejects.toThrow('mine'),
      failureOf(post(absent, new ReadableStream({ cancel: () => void (cancelled = true) }))),
    ]);
    await until(() => cancelled);
  });

  test('a slow reader holds the server back', async () => {
    let written = 0;
    let blocked = false;
    const { kube } = await connectToFake(async (_request, response) => {
      for (; written < 512; written++) {
        if (response.write(Buffer.alloc(1 << 20))) continue;
        const timer = setTimeout(() => (blocked = true), 300);
        await once(response, 'drain').finally(() => clearTimeout(timer));
      }
    });
    const response = await kube.fetch('/');
    await until(() => blocked || written === 512);
    expect(written).toBeLessThan(64);
    await response.body.cancel();
  });

  test('requestTimeout bounds the answer and its body', async () => {
    const handler = (request, response) => request.url === '/body' && hold(request, response);
    const { kube } = await connectToFake(handler, {}, { requestTimeout: 300 });
    expect((await failureOf(kube.fetch('/head'))).code).toBe('request-timeout');
    expect((await failureOf(kube.fetch('/body').then((r) => r.text()))).code).toBe('request-timeout');
  });

  test('obeys Retry-After ten times, with the body, and leaves a 503 without it to the caller', async () => {
    const bodies = [];
    const { kube } = await connectToFake(async (request, response) => {
      bodies.push(await text(request));
      sendJson(
        response,
        request.url === '/busy' ? 429 : 503,
        {},
        request.url === '/busy' ? { 'retry-after': '0' } : {},
      );
    });
    expect((await kube.fetch('/busy', { method: 'POST', body: 'x' })).status).toBe(429);
    expect((await kube.fetch('/down')).status).toBe(503);
    expect(bodies).toEqual([...Array(11).fill('x'), '']);
  });

  test('sends a read again when its idle connection turns out dead, but never a write', async () => {
    const used = new WeakSet();
    const { kube } = await connectToFake(({ socket }, response) =>
      used.has(socket) ? socket.destroy() : used.add(socket) && response.end('ok'),
    );
    for (const _ of [1, 2]) expect(await (await kube.fetch('/')).text()).toBe('ok');
    expect((await failureOf(kube.fetch('/', { method: 'POST' }))).code).toBe('connection-lost');
  });

  test('a bad header is refused without being quoted', async () => {
    const { kube } = await connectToFake();
    const error = await failureOf(kube.fetch('/', { headers: { authorization: 'sample\nsecret' } }));
    expect(error.code).toBe('usage');
    expect(JSON.stringify(error) + error.message).not.toContain('sample');
  });
});

describe('credentials go to their own cluster only', () => {
  test('a URL elsewhere is refused, even another path of the same host', async () => {
    const [server, other] = [await owned(startFakeServer(echo)), await owned(startFakeServer(echo))];
    const cluster = { ...server.cluster, server: `${server.url}//clusters/a/` };
    const kube = await connectTo(await testScratch(), { cluster, user: { token: 'sample' } });
    const elsewhere = [
      other.url,
      `//${other.address}/`,
      `${server.url}/clusters/ab`,
      '/../b',
      '/%2e%2e/b',
      `http://${server.address}/clusters/a`,
    ];
    for (const url of elsewhere) expect((await failureOf(kube.fetch(url))).code, url).toBe('foreign-url');
    expect((await (await kube.fetch(`@${other.address}`)).json()).url).toBe(`/clusters/a/@${other.address}`);
    expect(other.connections()).toBe(0);
  });

  test('a redirect is followed within the origin, and refused beyond it or in a loop', async () => {
    const other = await owned(startFakeServer(echo));
    const places = { '/see': [303, '/end'], '/away': [307, other.url], '/loop': [302, '/loop'] };
    const { kube } = await connectToFake((request, response) => {
      const [status, location] = places[request.url] ?? [];
      return status ? response.writeHead(status, { location }).end() : echo(request, response);
    });
    const seen = await kube.fetch('/see', { method: 'POST', body: 'x' });
    expect(seen.redirected).toBe(true);
    expect(await seen.json()).toMatchObject({ method: 'GET', url: '/end', body: '' });
    for (const path of ['/away', '/loop']) expect((await failureOf(kube.fetch(path))).code).toBe('redirect-refused');
    expect((await kube.fetch('/away', { redirect: 'manual' })).status).toBe(307);
    expect(other.connections()).toBe(0);
  });
});

describe('a 401', () => {
  async function refusedBy(handler) {
    const [scratch, server] = [await testScratch(), await owned(startFakeServer(handler))];
    const plugin = await owned(createExecPlugin(scratch, () => ({ token: `token-${plugin.runs()}` })));
    return { plugin, kube: await connectTo(scratch, { cluster: server.cluster, user: plugin.user }) };
  }

  test.each([
    ['/api/v1/nodes/n/proxy/healthz', 'Unauthorized'],
    ['/api/v1/namespaces/a/pods/p/log?follow=true', '{"reason":"Unauthorized","details":{"kind":"pods/log"}}'],
  ])('from the kubelet at %s keeps the credential', async (path, body) => {
    const { plugin, kube } = await refusedBy((_request, response) => response.writeHead(401).end(body));
    expect(await (await kube.fetch(path)).text()).toBe(body);
    await kube.fetch(path);
    expect(plugin.runs()).toBe(1);
  });

  test('from the API server on such a path is replayed once, and only once', async () => {
    const seen = [];
    const { kube } = await refusedBy((request, response) => {
      seen.push(request.headers.authorization);
      sendJson(response, 401, { kind: 'Status', reason: 'Unauthorized' });
    });
    expect((await kube.fetch('/api/v1/namespaces/a/pods/p/log')).status).toBe(401);
    expect(seen).toEqual(['Bearer token-1', 'Bearer token-2']);
  });

  test("to the caller's own Authorization is the caller's", async () => {
    const { plugin, kube } = await refusedBy(({ headers }, response) => sendJson(response, 401, headers.authorization));
    expect(await (await kube.fetch('/', { headers: { Authorization: 'Bearer own' } })).json()).toBe('Bearer own');
    expect(plugin.runs()).toBe(1);
  });
});

describe('upgrade', () => {
  test('gives the raw socket with the bytes that came with the answer, and close() ends it', async () => {
    const { kube, server } = await connectToFake(undefined, { token: 'sample' });
    server.server.on('upgrade', ({ headers }, socket) => {
      socket.write(
        `HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: ${headers.upgrade}\r\n\r\n${headers.authorization}`,
      );
    });
    const { socket, headers } = await kube.upgrade('/exec');
    expect(headers.get('upgrade')).toBe('websocket');
    expect(String((await once(socket, 'data'))[0])).toBe('Bearer sample');
    await kube.close();
    expect(socket.destroyed).toBe(true);
  });

  test('fails with the status of a refusal, and masks a token that the server repeats', async () => {
    const refuse = (_request, response) => sendJson(response, 401, { kind: 'Status', message: 'sample-secret is bad' });
    const { kube } = await connectToFake(refuse, { token: 'sample-secret' });
    expect(await failureOf(kube.upgrade('/exec'))).toMatchObject({
      code: 'unauthorized',
      status: 401,
      message: expect.stringContaining('[secret] is bad'),
    });
  });
});

test('a refusal that echoes basic auth does not show it, even in base64', async () => {
  const refuse = ({ headers }, response) => response.writeHead(403).end(headers.authorization);
  const { kube } = await connectToFake(refuse, { username: 'ABC', password: 'hello' });
  expect((await failureOf(kube.upgrade('/exec'))).evidence).toEqual(['It said: Basic [secret]']);
});

test('a refusal whose body never ends is still reported', async () => {
  const { kube } = await connectToFake((_request, response) => response.writeHead(403).write('no'));
  expect(await failureOf(kube.upgrade('/exec'))).toMatchObject({ code: 'forbidden', evidence: ['It said: no'] });
});

describe('close', () => {
  test('ends a wait for Retry-After', async () => {
    let answered = false;
    const host = { onEvent: ({ step }) => (answered ||= step === 'request') };
    const busy = (_request, response) => sendJson(response, 429, {}, { 'retry-after': '60' });
    const { kube } = await connectToFake(busy, {}, { host });
    let code;
    void kube.fetch('/').catch((error) => (code = error.code));
    await until(() => answered);
    await kube.close();
    expect(await until(() => code)).toBe('connection-closed');
  });

  test('ends a running watch and refuses later requests', async () => {
    const { kube } = await connectToFake(hold);
    const body = failureOf((await kube.fetch('/')).text());
    await kube.close();
    expect((await body).code).toBe('connection-closed');
    expect((await failureOf(kube.fetch('/'))).code).toBe('connection-closed');
  });

  test('is not needed for the process to exit, even with a renewal planned and a body unread', async () => {
    const [scratch, server] = [await readerScratch(), await owned(startFakeServer(echo))];
    const plugin = await owned(createExecPlugin(scratch, { token: 't', expiresAt: new Date(Date.now() + 3_600_000) }));
    await connectTo(scratch, { cluster: server.cluster, user: plugin.user });
    const code = `import { connect } from 'kubecred';
      console.log((await (await connect({ kubeconfig: 'kubeconfig' })).fetch('/')).status);`;
    expect(await runModuleExample(scratch, code, { timeoutMs: 40_000 })).toMatchObject({ code: 0, stdout: '200\n' });
  });
});

import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { Readable } from 'node:stream';
import { buffer, json, text } from 'node:stream/consumers';
import { connect } from 'node:tls';
import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { createExecPlugin, sendJson, startSilentListener, until } from '../../lab/index.js';
import { upstreamPath } from '../../src/gateway/translate.js';
import { owned } from '../support/fixtures.js';
import { fc } from '../support/property.js';
import { call, echoServer, grantIn, machine, open, raw, setContexts, startRun, stream } from './support.js';

const MIB = 1024 * 1024;

async function gatewayTo(routes, { cluster = {}, user = {}, flags = [] } = {}) {
  const server = await echoServer(routes);
  const fields = { ...server.cluster, server: server.url + (cluster.prefix ?? '') };
  const scratch = await machine({ cluster: fields, user: { token: 'real-token', ...user } });
  const run = await startRun(scratch, flags);
  return { server, scratch, run, grant: grantIn(run.file) };
}

describe('what passes through', () => {
  test('a request arrives with the real credential, and its secret nowhere', async () => {
    const { grant, run, server } = await gatewayTo();
    const protocols = `v5.channel.k8s.io, base64url.bearer.authorization.k8s.io.${grant.token}`;
    const headers = { 'x-own': 'kept', 'proxy-authorization': 'Basic x', 'sec-websocket-protocol': protocols };
    const { body, text } = await call(grant, '/a%2Fb/c?q=%20+..%2F', { method: 'DELETE', body: { a: 1 }, headers });
    expect(body).toMatchObject({ method: 'DELETE', url: '/a%2Fb/c?q=%20+..%2F', user: 'real-token', body: '{"a":1}' });
    expect(body.headers).toMatchObject({ 'x-own': ['kept'], host: [server.address] });
    expect(body.headers['sec-websocket-protocol']).toEqual(['v5.channel.k8s.io']);
    expect(body.headers['proxy-authorization']).toBeUndefined();
    expect(text).not.toContain(grant.token);
    expect(readFileSync(run.file, 'utf8')).not.toContain('real-token');
  });

  test('a refusal, its repeated headers and its compression come back intact', async () => {
    const zipped = gzipSync('{"kind":"Status"}');
    const headers = ['Warning', '299 - "a"', 'Warning', '299 - "b"', 'Retry-After', '1', 'Content-Encoding', 'gzip'];
    const { grant, server } = await gatewayTo({
      '/busy': (_, response) => response.writeHead(429, headers).end(zipped),
    });
    const response = await stream(grant, '/busy');
    expect([response.statusCode, response.rawHeaders.slice(0, 8)]).toEqual([429, headers]);
    expect(await buffer(response)).toEqual(zipped);
    expect(server.seen).toEqual(['/busy']);
  });

  test('a request that is refused with 401 is sent again with a new login, body and all', async () => {
    const server = await echoServer({
      '/guarded': async (request, response) =>
        sendJson(response, request.headers.authorization === 'Bearer t1' ? 401 : 200, await json(request)),
    });
    const scratch = await machine();
    const plugin = await owned(createExecPlugin(scratch, () => ({ token: `t${plugin.runs()}` })));
    await setContexts(scratch, { cluster: server.cluster, user: plugin.user });
    const grant = grantIn((await startRun(scratch)).file);
    expect(await call(grant, '/guarded', { method: 'POST', body: { a: 1 } })).toMatchObject({
      status: 200,
      body: { a: 1 },
    });
    expect(plugin.runs()).toBe(2);
  });

  test('a silent watch gets its head at once, and a watch that is cut does not look complete', async () => {
    let upstream;
    const { grant } = await gatewayTo({
      '/watch': (_, response) => (upstream = response).writeHead(200).flushHeaders(),
    });
    const watch = await stream(grant, '/watch');
    upstream.write('event\n');
    expect(String(await once(watch, 'data'))).toBe('event\n');
    upstream.destroy();
    await expect(text(watch)).rejects.toThrow('aborted');
    expect((await call(grant)).status).toBe(200);
  });

  test('a reader that stalls holds back the server, and then gets every byte', async () => {
    let sent = 0;
    function* chunks() {
      for (; sent < 128; sent++) yield Buffer.alloc(MIB);
    }
    const { grant } = await gatewayTo({
      '/big': (_, response) => Readable.from(chunks(), { highWaterMark: 1 }).pipe(response),
    });
    const response = await stream(grant, '/big');
    let before = -1;
    await until(() => before === (before = sent), { intervalMs: 300 });
    expect(sent).toBeLessThan(64);
    let received = 0;
    for await (const chunk of response) received += chunk.length;
    expect(received).toBe(128 * MIB);
  });

  test('an upload too large to hold is streamed whole', async () => {
    const digest = (bytes) => createHash('sha256').update(bytes).digest('hex');
    const { grant } = await gatewayTo({
      '/up': async (request, response) => response.end(digest(await buffer(request))),
    });
    const bytes = Buffer.alloc(20 * MIB, 'not a round number');
    const request = open(grant, '/up', { method: 'PUT' });
    request.write(bytes);
    expect(await text((await once(request.end(), 'response'))[0])).toBe(digest(bytes));
  });

  test('an upload that is refused early can still be written to its end', async () => {
    const { grant } = await gatewayTo({ '/up': (_, response) => response.writeHead(413).end() });
    const socket = connect({ host: '127.0.0.1', port: grant.port, ca: grant.ca });
    const headers = `Host: gateway\r\nAuthorization: Bearer ${grant.token}\r\nContent-Length: ${48 * MIB}`;
    socket.write(`PUT /up HTTP/1.1\r\n${headers}\r\n\r\n`);
    await new Promise((resolve) => socket.write(Buffer.alloc(48 * MIB), resolve));
    expect(String(await once(socket, 'data'))).toMatch(/^HTTP\/1.1 413/);
    socket.destroy();
  });

  test('an upgrade carries bytes both ways to the last, and a refused one is an ordinary answer', async () => {
    const { grant, server } = await gatewayTo();
    server.server.on('upgrade', (request, socket) => {
      if (request.url === '/no') return socket.end('HTTP/1.1 403 Forbidden\r\nContent-Length: 2\r\n\r\nno');
      socket.write(
        `HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: ${request.headers.upgrade}\r\n\r\n`,
      );
      socket.once('data', (data) => socket.end(Buffer.alloc(4 * MIB, data)));
    });
    const headers = { connection: 'Upgrade', upgrade: 'SPDY/3.1' };
    const [switched, socket] = await once(open(grant, '/exec', { method: 'POST', headers }).end(), 'upgrade');
    expect(switched.headers.upgrade).toBe('SPDY/3.1');
    socket.write('ping');
    expect((await buffer(socket)).equals(Buffer.alloc(4 * MIB, 'ping'))).toBe(true);
    expect(await call(grant, '/no', { headers })).toMatchObject({ status: 403, text: 'no' });
    expect((await call({ ...grant, token: 'wrong' }, '/exec', { headers })).body.reason).toBe('Unauthorized');
  });

  test("a server's own path is added to requests, and taken out of redirects", async () => {
    const redirect = (request, response) =>
      response.writeHead(302, { location: `https://${request.headers.host}/k8s/c-1/new?x=1` }).end();
    const { grant } = await gatewayTo({ '/k8s/c-1/old': redirect }, { cluster: { prefix: '/k8s/c-1' } });
    expect((await call(grant, '/api')).body.url).toBe('/k8s/c-1/api');
    expect((await call(grant, '/old')).headers.location).toBe('/new?x=1');
  });
});

describe('impersonation', () => {
  test("a caller's is passed on, each group on its own line, even when it is declared hop-by-hop", async () => {
    const { grant } = await gatewayTo();
    const headers = { 'impersonate-user': 'bob', 'impersonate-group': ['a, b', 'c'], connection: 'Impersonate-User' };
    const { body } = await call(grant, '/', { headers });
    expect(body.headers).toMatchObject({ 'impersonate-user': ['bob'], 'impersonate-group': ['a, b', 'c'] });
  });

  test('a context that impersonates cannot be escaped or widened', async () => {
    const { grant, server } = await gatewayTo({}, { flags: ['--as', 'viewer'] });
    for (const name of ['user', 'group', 'uid', 'extra-scopes']) {
      const { status, body } = await call(grant, '/', { headers: { [`impersonate-${name}`]: 'admin' } });
      expect([status, body.details.causes[0].reason]).toEqual([403, 'gateway-impersonation-refused']);
    }
    expect(server.seen).toEqual([]);
    expect((await call(grant)).body.headers['impersonate-user']).toEqual(['viewer']);
  });
});

describe('what is turned away', () => {
  test("no secret, a wrong one or another context's gets 401, runs no plugin and reaches no server", async () => {
    const [first, second, scratch] = await Promise.all([echoServer(), echoServer(), machine()]);
    const plugin = await owned(createExecPlugin(scratch, { token: 'real' }));
    const { user } = plugin;
    await setContexts(
      scratch,
      { name: 'a', cluster: first.cluster, user },
      { name: 'b', cluster: second.cluster, user },
    );
    const { file } = await startRun(scratch, ['--all-contexts']);
    const [a, b] = [grantIn(file, 'a'), grantIn(file, 'b')];
    for (const token of [undefined, 'wrong', a.token.slice(0, -1), `${a.token}x`, 'real', b.token]) {
      const { status, body } = await call({ ...a, token });
      expect([status, body.kind, body.reason]).toEqual([401, 'Status', 'Unauthorized']);
      expect(body.details.causes[0].reason).toBe('gateway-secret-invalid');
    }
    expect([first.connections(), second.connections(), plugin.runs()]).toEqual([0, 0, 0]);
    await call(b, '/for-b');
    expect([first.seen, second.seen]).toEqual([[], ['/for-b']]);
  });

  test('no request line or Host header leads anywhere else', async () => {
    const decoy = await echoServer();
    const { grant, server } = await gatewayTo({}, { cluster: { prefix: '/k8s/c-1' } });
    const targets = [
      `${decoy.url}/x`,
      `//${decoy.address}/x`,
      `/\\${decoy.address}`,
      '/../c-2',
      '/%2E%2e%2fc-2',
      '/..;/c-2',
      '/%25%32%65%25%32%65/c-2',
    ];
    for (const line of [
      ...targets.map((target) => `GET ${target}`),
      'OPTIONS *',
      'TRACE /',
      `GET @${decoy.address}/`,
    ]) {
      expect(await raw(grant, line), line).toMatch(/^HTTP\/1.1 400/);
    }
    expect(await raw(grant, `CONNECT ${decoy.address}`)).toBe('');
    expect(server.seen).toEqual([]);
    expect(await raw(grant, 'GET /x', `Host: ${decoy.address}`)).toContain(`"host":["${server.address}"]`);
    expect(decoy.connections()).toBe(0);
  });

  test('a path that is accepted stays below the prefix, however often it is decoded', () => {
    const piece = fc.constantFrom('/', '\\', '.', '..', '%2e', '%2F', '%252e', '%25%32%65', '%5c', 'a');
    fc.assert(
      fc.property(fc.array(piece, { maxLength: 8 }), (pieces) => {
        let path;
        try {
          path = upstreamPath({ prefix: '/p' }, 'GET', `/${pieces.join('')}`);
        } catch (error) {
          return error.code === 'gateway-request-invalid';
        }
        const readings = [path, decodeURIComponent(path), decodeURIComponent(decodeURIComponent(path))];
        return readings.every((reading) => new URL(`https://host${reading}`).pathname.startsWith('/p/'));
      }),
      { numRuns: 2000 },
    );
  });
});

describe('failures', () => {
  test('a failing plugin, a broken context and a dead server each give a Status, and affect nothing else', async () => {
    const [server, silent, scratch] = await Promise.all([echoServer(), owned(startSilentListener()), machine()]);
    const plugin = await owned(createExecPlugin(scratch, { stderr: 'SSO session expired', exitCode: 3 }));
    const { cluster } = server;
    await setContexts(
      scratch,
      { name: 'good', cluster, user: { token: 't' } },
      { name: 'plugin', cluster, user: plugin.user },
      { name: 'broken', cluster: {} },
      { name: 'silent', cluster: { ...cluster, server: silent.url } },
    );
    const { file } = await startRun(scratch, ['--all-contexts', '--request-timeout', '2s']);
    const [failed, broken, late] = await Promise.all(
      ['plugin', 'broken', 'silent'].map((name) => call(grantIn(file, name))),
    );
    expect(failed.body).toMatchObject({ kind: 'Status', status: 'Failure', code: 502 });
    expect(failed.body.message).toMatch(/exit code 3 \[exec-failed\]\n.*config:\d+\n.*SSO session expired\n {2}fix: /);
    expect([broken.status, broken.body.details.causes[0].reason]).toEqual([502, 'server-missing']);
    expect([late.status, late.body.details.causes[0].reason]).toEqual([504, 'request-timeout']);
    expect((await call(grantIn(file, 'good'))).status).toBe(200);
    plugin.set({ token: 'fixed' });
    await until(async () => (await call(grantIn(file, 'plugin'))).body.user === 'fixed');
  });

  test("a plugin's stderr is masked as in doctor's report, and the PATH is left out", async () => {
    const [{ cluster }, scratch] = await Promise.all([echoServer(), machine()]);
    const stderr = 'key wJalrXUtnFEMI7K7MDENGbPxRfiCY was refused, see https://sso.test/?code=one-time-code';
    const { user } = await owned(createExecPlugin(scratch, { stderr, exitCode: 1 }));
    const absent = { exec: { ...user.exec, command: 'absent' } };
    await setContexts(scratch, { name: 'a', cluster, user }, { name: 'b', cluster, user: absent });
    const { file } = await startRun(scratch, ['--all-contexts']);
    const [failed, missing] = await Promise.all(['a', 'b'].map((name) => call(grantIn(file, name), '/api')));
    expect(failed.body.message).toContain('key [secret] was refused, see https://sso.test/?code=[secret]');
    expect(missing.body.message).toContain('[exec-not-found]');
    expect(JSON.stringify([failed, missing])).not.toMatch(/wJalr|one-time|\.bin/);
  });

  test('clients that vanish at any stage leave no socket behind', async () => {
    const hang = (_, response) => response.writeHead(200).flushHeaders();
    const { grant, server, run } = await gatewayTo({ '/watch': hang, '/unanswered': (request) => request.resume() });
    server.server.on('upgrade', (request, socket) => {
      server.seen.push(request.url);
      if (request.url === '/exec') socket.write('HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: x\r\n\r\n');
      socket.on('error', () => {}).resume();
    });
    const descriptors = () => (process.platform === 'linux' ? readdirSync(`/proc/${run.child.pid}/fd`).length : 0);
    const atRest = descriptors();
    const headers = { connection: 'Upgrade', upgrade: 'x' };
    const upload = open(grant, '/unanswered', { method: 'POST' });
    upload.write(Buffer.alloc(9 * MIB));
    const waiting = [upload, open(grant, '/unanswered').end(), open(grant, '/stuck', { headers }).end()];
    const watch = await stream(grant, '/watch');
    const [, socket] = await once(open(grant, '/exec', { headers }).end(), 'upgrade');
    await until(() => server.seen.length === 5);
    expect(server.openConnections()).toBe(5);
    for (const client of [...waiting, watch, socket]) client.destroy();
    await until(() => descriptors() <= atRest);
    expect((await call(grant)).status).toBe(200);
  });
});

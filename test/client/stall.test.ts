// These wait for the real time limits, all at once. stall.slow.test.ts does the same with a real API server.
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test, vi } from 'vitest';
import { startFakeServer, startRelay } from '../../lab/index.js';
import { connect } from '../../src/index.js';
import { shortenWatch, silenceLimit } from '../../src/transport/http1/silence.js';
import { failureOf } from '../support/client.js';

// Longer than any limit on a silent connection while a request waits.
const SLOW_MS = 15_000;

vi.setConfig({ maxConcurrency: 20 });

/** A client with three connections in use before, behind a relay. The server lists what it has received. */
async function behindRelay(env, { onTestFinished }, prepare = (_server) => {}) {
  const seen = [];
  const handler = async (request, response) => {
    seen.push(`${request.method} ${request.url} ${await text(request)}`.trim());
    if (request.url.includes('watch=')) return response.write('event\n');
    if (request.url === '/slow-body') response.write('');
    await sleep(request.url.startsWith('/slow') ? SLOW_MS : request.url === '/warm' ? 300 : 0);
    response.end('ok');
  };
  const server = await startFakeServer(handler, { http2: { settings: { maxConcurrentStreams: 1 } } });
  prepare(server.server);
  const relay = await startRelay(server.url);
  const kube = await connect({
    server: relay.url,
    certificateAuthorityData: server.authority.cert,
    credentials: { token: 't' },
    host: { env },
  });
  onTestFinished(() => Promise.all([kube.close(), relay.close(), server.close()]));
  const get = async (path, init?) => (await kube.fetch(path, init)).text();
  await Promise.all([get('/warm'), get('/warm'), get('/warm')]);
  await sleep(50);
  seen.length = 0;
  return { kube, get, relay, seen };
}

describe.concurrent.each([
  ['HTTP/2', {}],
  ['HTTP/1.1', { DISABLE_HTTP2: '1' }],
])('on %s', (_, env) => {
  test('a read on a dead connection succeeds on a new one, and a write fails and is not sent again', async (context) => {
    const { get, relay, seen } = await behindRelay(env, context);
    const before = relay.connections();
    relay.stall();
    const [read, write] = await Promise.all([get('/read'), failureOf(get('/write', { method: 'POST', body: 'x' }))]);
    expect([read, write.code, await get('/next', { method: 'POST' })]).toEqual(['ok', 'connection-lost', 'ok']);
    expect(seen).toEqual(['GET /read', 'POST /next']);
    expect(relay.connections()).toBeGreaterThan(before);
  });

  test('a slow answer is not cut, and a slow write is sent once', async (context) => {
    const { get, seen } = await behindRelay(env, context);
    const answers = [get('/slow', { method: 'POST', body: 'x' }), get('/slow', { method: 'DELETE' }), get('/slow')];
    expect(await Promise.all([...answers, get('/slow-body')])).toEqual(['ok', 'ok', 'ok', 'ok']);
    expect(seen.filter((line) => !line.startsWith('GET')).toSorted((a, b) => a.localeCompare(b))).toEqual([
      'DELETE /slow',
      'POST /slow x',
    ]);
  });
});

describe.concurrent('HTTP/1.1', () => {
  const env = { DISABLE_HTTP2: '1' };

  test('ends a watch that is silent for longer than its timeoutSeconds', async (context) => {
    const { get } = await behindRelay(env, context);
    expect((await failureOf(get('/pods?watch=true&timeoutSeconds=1'))).code).toBe('connection-lost');
  });

  test('stops asking for 100 Continue after a 417, and sends that write without it', async (context) => {
    let refusals = 0;
    const refuse = (_request, response) => response.writeHead(417).end(String(++refusals));
    const { get, seen } = await behindRelay(env, context, (server) => server.on('checkContinue', refuse));
    for (const body of ['a', 'b']) expect(await get('/', { method: 'POST', body })).toBe('ok');
    expect([refusals, seen]).toEqual([1, ['POST / a', 'POST / b']]);
  });

  test.for([
    ['/pods?watch=true&resourceVersion=1', true, '/pods?watch=true&resourceVersion=1&timeoutSeconds=40', 45],
    ['/pods?timeoutSeconds=290&watch=true', true, '/pods?timeoutSeconds=40&watch=true', 45],
    ['/pods?watch=1&timeoutSeconds=0', true, '/pods?watch=1&timeoutSeconds=40', 45],
    ['/pods?watch=1&timeoutSeconds=10', true, undefined, 15],
    ['/pods?watch=true&timeoutSeconds=290', false, undefined, 295],
    ['/pods?watch=true', false, undefined, 0],
    ['/pods/a/log?follow=true', false, undefined, 0],
    ['/services/a/proxy/events', false, undefined, 0],
    ['/pods?labelSelector=a/proxy', false, undefined, 300],
  ])('bounds the silence of %s (resumable: %s)', ([path, resumable, sent = path, seconds]) => {
    const shortened = shortenWatch({ method: 'GET', path, resumable }).path;
    expect([shortened, silenceLimit(shortened)]).toEqual([sent, seconds * 1000]);
  });
});

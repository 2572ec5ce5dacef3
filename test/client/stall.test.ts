// These wait for the real time limits, all at once. stall.slow.test.ts does the same with a real API server.
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test, vi } from 'vitest';
import { startFakeServer, startHaproxy, startNginx, startRelay } from '../../lab/index.js';
import { createLoopbackCertificate } from '../../src/gateway/certificate.js';
import { connect } from '../../src/index.js';
import { shortenWatch, silenceLimit } from '../../src/transport/http1/silence.js';
import { failureOf } from '../support/client.js';
import { describeNeeding } from '../support/needs.js';
import { startPingFilter } from './ping-filter.js';

// Longer than any limit on a silent connection while a request waits.
const SLOW_MS = 15_000;

vi.setConfig({ maxConcurrency: 20 });

/** A client with three connections in use before, behind a relay. The server lists what it has received. */
async function behindRelay(env, { onTestFinished }) {
  const seen = [];
  const handler = async (request, response) => {
    seen.push(`${request.method} ${request.url} ${await text(request)}`.trim());
    if (request.url.includes('watch=')) return response.write('event\n');
    if (request.url === '/slow-body') response.write('');
    await sleep(request.url.startsWith('/slow') ? SLOW_MS : request.url === '/warm' ? 300 : 0);
    response.end('ok');
  };
  const server = await startFakeServer(handler, { http2: { settings: { maxConcurrentStreams: 1 } } });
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
  test('a read on a dead connection succeeds on a new one', async (context) => {
    const { get, relay, seen } = await behindRelay(env, context);
    relay.stall();
    expect([await get('/read'), await get('/next', { method: 'POST' })]).toEqual(['ok', 'ok']);
    expect(seen).toEqual(['GET /read', 'POST /next']);
  });

  test('a slow answer is not cut, and a slow write is sent once', async (context) => {
    const { get, seen } = await behindRelay(env, context);
    const answers = [
      get('/slow', { method: 'POST', body: 'x' }),
      get('/slow', { method: 'DELETE' }),
      get('/slow-body'),
    ];
    expect(await Promise.all([...answers, get('/slow')])).toEqual(['ok', 'ok', 'ok', 'ok']);
    expect(seen.filter((line) => !line.startsWith('GET')).toSorted((a, b) => a.localeCompare(b))).toEqual([
      'DELETE /slow',
      'POST /slow x',
    ]);
  });
});

describe.concurrent('HTTP/2', () => {
  const UPLOAD = { method: 'POST', body: 'x'.repeat(2_000_000) };
  const MEGABIT = { uploadBytesPerSecond: 125_000 };

  /** A server with 16 MiB windows behind `startFront`, and a watch on it that fails the test if it ends early. */
  async function watched(startFront, { onTestFinished }, env = {}) {
    let watch;
    const handler = async (request, response) => {
      if (request.url.includes('watch=')) return (watch = response).flushHeaders();
      if (request.url === '/slow') await sleep(SLOW_MS);
      response.end(String((await text(request)).length));
    };
    const server = await startFakeServer(handler, { http2: { settings: { initialWindowSize: 16 << 20 } } });
    server.server.on('session', (session) => session.setLocalWindowSize(16 << 20));
    const front = await startFront(server);
    const kube = await connect({
      server: front.url,
      certificateAuthorityData: server.authority.cert,
      credentials: { token: 't' },
      host: { env },
    });
    onTestFinished(() => Promise.all([kube.close(), front.close(), server.close()]));
    const events = (await kube.fetch('/pods?watch=true')).text().catch((error) => error);
    return {
      get: async (path, init?) => (await kube.fetch(path, init)).text(),
      endWatch: () => (watch.end('whole'), events),
    };
  }

  test('fails a write on a dead connection, and does not send it again', async (context) => {
    const { get, relay, seen } = await behindRelay({}, context);
    relay.stall();
    expect((await failureOf(get('/write', { method: 'POST', body: 'x' }))).code).toBe('connection-lost');
    expect([await get('/next', { method: 'POST' }), seen]).toEqual(['ok', ['POST /next']]);
  });

  test.for([
    ['as usual', {}],
    [
      'when it takes longer than a silence may',
      { HTTP2_READ_IDLE_TIMEOUT_SECONDS: '5', HTTP2_PING_TIMEOUT_SECONDS: '5' },
    ],
  ])('carries 2 MB at 1 Mbit/s, %s', async ([, env], context) => {
    const { get, endWatch } = await watched(({ url }) => startRelay(url, MEGABIT), context, env);
    expect([await get('/', UPLOAD), await endWatch()]).toEqual(['2000000', 'whole']);
  });

  test('carries as much in small writes, whose answers are slow', async (context) => {
    const { get, endWatch } = await watched(({ url }) => startRelay(url, MEGABIT), context);
    const sizes = Array.from({ length: 33 }, () => get('/slow', { method: 'POST', body: 'x'.repeat(60_000) }));
    expect([new Set(await Promise.all(sizes)), await endWatch()]).toEqual([new Set(['60000']), 'whole']);
  });

  test('waits for a slow answer from a front end that never answers a PING', async (context) => {
    const { get, endWatch } = await watched(startPingFilter, context);
    expect([await get('/slow', { method: 'POST', body: 'x' }), await endWatch()]).toEqual(['1', 'whole']);
  });

  describeNeeding(['haproxy', 'nginx'], 'waits for a server that leaves a large write unread', () => {
    test.for([
      ['haproxy', (server) => startHaproxy(server, 'http/1.1')],
      ['haproxy with HTTP/2 to the server', (server) => startHaproxy(server, 'h2')],
      ['nginx', startNginx],
    ])('behind %s', async ([, start], context) => {
      const { get, endWatch } = await watched(start, context);
      expect([await get('/slow', UPLOAD), await endWatch()]).toEqual(['2000000', 'whole']);
    });
  });
});

describe.concurrent('HTTP/1.1', () => {
  const env = { DISABLE_HTTP2: '1' };

  test('ends a watch that is silent for longer than its timeoutSeconds', async (context) => {
    const { get } = await behindRelay(env, context);
    expect((await failureOf(get('/pods?watch=true&timeoutSeconds=1'))).code).toBe('connection-lost');
  });

  test('sends a write on a new connection unless one has just been used', async (context) => {
    const { get, relay, seen } = await behindRelay(env, context);
    await get('/soon', { method: 'POST' });
    expect(relay.connections()).toBe(3);
    relay.stall();
    await sleep(4500);
    expect([await get('/later', { method: 'POST' }), seen]).toEqual(['ok', ['POST /soon', 'POST /later']]);
  });

  test("waits for kubecred's own gateway, which may be holding the request", async ({ onTestFinished }) => {
    const certificate = await createLoopbackCertificate();
    const seen = [];
    const handler = ({ url }, response) =>
      seen.push(url) && sleep(url === '/' ? 0 : SLOW_MS).then(() => response.end());
    const gateway = await startFakeServer(handler, { certificate });
    const kube = await connect({
      server: gateway.url,
      certificateAuthorityData: certificate.ca,
      credentials: { token: 't' },
    });
    onTestFinished(() => Promise.all([kube.close(), gateway.close()]));
    for (const path of ['/', '/held']) await (await kube.fetch(path)).text();
    expect([seen, gateway.connections()]).toEqual([['/', '/held'], 1]);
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

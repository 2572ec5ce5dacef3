// What one request does must not harm the others that go to the same server.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import {
  fetchBinaries,
  listen,
  startFakeServer,
  startHaproxy,
  startNginx,
  startRelay,
  until,
} from '../../lab/index.js';
import { readAll } from '../../src/client/reply.js';
import { createSession } from '../../src/client/session.js';
import { machine, startAgent } from '../gateway/support.js';
import { connectTo, hostOf } from '../support/client.js';
import { owned, testScratch } from '../support/fixtures.js';
import { describeNeeding } from '../support/needs.js';
import { createHost } from '../../src/core/host.js';

const LOG = '/api/v1/namespaces/default/pods/a/log?follow=true';
const [BUSY_WATCH, QUIET_WATCH] = ['/api/v1/events?watch=true', '/api/v1/pods?watch=true'];
const LIST = '/api/v1/events';

/** Every path but the quiet watch and `/small` gets an endless answer, in frames of `frameBytes`. */
async function startBusyServer(frameBytes) {
  const state = { quiet: undefined, endless: 0, lastWrite: 0 };
  const handler = async (request, response) => {
    if (request.url === QUIET_WATCH) return (state.quiet = response).flushHeaders();
    if (request.url.startsWith('/small')) return request.resume().on('end', () => response.end('ok'));
    let isOpen = true;
    state.endless += 1;
    response.on('close', () => ([isOpen, state.endless] = [false, state.endless - 1]));
    while (isOpen) {
      await new Promise((resolve) => response.write(Buffer.alloc(frameBytes, 'x'), resolve));
      state.lastWrite = performance.now();
    }
  };
  return Object.assign(state, await owned(startFakeServer(handler, { http2: {} })));
}

async function sessionTo(server, front, options = {}, env = {}) {
  const scratch = await testScratch();
  const { target } = await connectTo(scratch, { cluster: { ...server.cluster, server: front.url } });
  const session = await owned(createSession(target, createHost(hostOf(scratch, { env })), options));
  const open = async (path, more = {}) => (await session.send({ method: 'GET', path, ...more })).body;
  return { open, read: async (path, more?) => String(await readAll(await open(path, more))) };
}

async function cancelBusyDownloads(server, front, path) {
  const { open, read } = await sessionTo(server, front);
  const watch = read(QUIET_WATCH);
  await until(() => server.quiet);
  for (let round = 0; round < 3; round++) {
    const bodies = await Promise.all(Array.from({ length: 8 }, () => open(path)));
    await Promise.all(bodies.map((body) => once(body, 'data')));
    await sleep(100);
    for (const body of bodies) body.destroy();
    expect(await read('/small', { method: 'POST', body: Buffer.from('x') })).toBe('ok');
    await until(() => server.endless === 0);
  }
  server.quiet.end('whole');
  expect(await watch).toBe('whole');
}

test.each([LOG, BUSY_WATCH, LIST])(
  'cancelling %s while small frames are on the way ends nothing else',
  async (path) => {
    const server = await startBusyServer(10);
    const relay = await owned(startRelay(server.url, { roundTripMs: 100 }));
    await cancelBusyDownloads(server, relay, path);
    if (path !== LOG) expect(relay.connections()).toBe(1);
  },
);

test('over a thousand writes that are given up before their answers end nothing else', async () => {
  const server = await startBusyServer(16_384);
  const { open, read } = await sessionTo(server, server);
  const watch = read(QUIET_WATCH);
  await until(() => server.quiet);
  for (let round = 0; round < 15; round++) {
    const controller = new AbortController();
    const reads = Array.from({ length: 90 }, () => open('/small', { method: 'POST', signal: controller.signal }));
    setImmediate(() => controller.abort());
    await Promise.allSettled(reads);
    await read('/small');
  }
  server.quiet.end('whole');
  expect(await watch).toBe('whole');
});

test('a connection that is reset under a write is noticed, even with the health check off', async () => {
  const server = await startBusyServer(1);
  // Unlike the lab's relay, this one joins small packets, so that a write can fail while answers are still being read.
  const sockets = [];
  const pass = (client) => {
    const upstream = connect(server.port, server.host).on('error', () => {});
    sockets.push(client.pipe(upstream), upstream.pipe(client));
  };
  const relay = await owned(listen(createServer(pass), 'https'));
  const { read } = await sessionTo(server, relay, {}, { HTTP2_READ_IDLE_TIMEOUT_SECONDS: '0' });
  const outcomes = [];
  let [cuts, answers] = [0, 0];
  const writeInTurn = async () => {
    while (cuts < 8) {
      const outcome = await read('/small', { method: 'POST', body: Buffer.alloc(20_000) }).catch(({ code }) => code);
      outcomes.push(outcome);
      if (outcome === 'connection-closed') return;
      if (outcome !== 'ok' || ++answers <= cuts) continue;
      [cuts, answers] = [cuts + 1, 0];
      for (const socket of sockets.splice(0)) socket.resetAndDestroy();
    }
  };
  await Promise.all(Array.from({ length: 10 }, writeInTurn));
  expect(new Set(outcomes)).toEqual(new Set(['ok', 'connection-lost']));
});

test('kubectl through run fails on a log that ends in a reset with no error', async () => {
  const cut = ({ stream }, response) => response.write('half\n', () => setTimeout(() => stream.destroy(), 50));
  const [server, { kubectl }] = [await owned(startFakeServer(cut, { http2: {} })), await fetchBinaries()];
  const scratch = await machine({ cluster: server.cluster, user: { token: 't' } });
  const result = await scratch.cli(['run', '--', kubectl, 'get', '--raw', LOG], { env: { DISABLE_HTTP2: '' } });
  expect(result).toMatchObject({ code: 1, stderr: expect.stringContaining('unexpected EOF') });
});

describeNeeding(['haproxy', 'nginx'], 'behind a proxy', () => {
  const untilHeldBack = (server) => until(() => server.lastWrite > 0 && performance.now() - server.lastWrite > 500);

  test.each([
    ['haproxy', (server) => startHaproxy(server, 'h2')],
    ['nginx', startNginx],
  ])('cancelling busy watches ends nothing else, with %s', async (_, start) => {
    const server = await startBusyServer(10);
    const front = await owned(start(server));
    await cancelBusyDownloads(server, await owned(startRelay(front.url, { roundTripMs: 50 })), BUSY_WATCH);
  });

  test.each([LOG, BUSY_WATCH, LIST])("a stalled reader of %s holds up no other program's request", async (path) => {
    const server = await startBusyServer(16_384);
    const { open, read } = await sessionTo(server, await owned(startHaproxy(server, 'h2')), {
      servesManyPrograms: true,
    });
    // haproxy shares its connection to the server once that has carried a whole answer.
    await read('/small');
    const watch = read(QUIET_WATCH);
    await until(() => server.quiet);
    await open(path);
    await untilHeldBack(server);
    server.quiet.end('whole');
    expect([await read('/small'), await watch, server.endless]).toEqual(['ok', 'whole', 1]);
  });

  test('kubectl works through the agent while the output of another is not read', async () => {
    const [server, { kubectl }] = [await startBusyServer(16_384), await fetchBinaries()];
    const front = await owned(startHaproxy(server, 'h2'));
    const scratch = await machine({ cluster: { ...server.cluster, server: front.url }, user: { token: 't' } });
    const options = { env: { KUBECONFIG: await startAgent(scratch) } };
    await scratch.run(kubectl, ['get', '--raw', '/small'], options);
    const paged = scratch.start(kubectl, ['get', '--raw', LOG], options);
    paged.child.stdout.pause();
    await untilHeldBack(server);
    expect((await scratch.run(kubectl, ['get', '--raw', '/small'], options)).stdout).toBe('ok');
    paged.child.stdout.destroy();
    await paged.stop();
  });
});

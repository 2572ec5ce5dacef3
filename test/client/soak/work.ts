// The kinds of request in the soak. Each throws unless its answer is whole and right.
import assert from 'node:assert/strict';
import { Readable } from 'node:stream';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';

export const STOCK = { path: '/api/v1/namespaces/default/configmaps', count: 400, bytes: 4000 };
const SCRATCH = '/api/v1/namespaces/kube-public/configmaps';

export function configMap(name, bytes) {
  return { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name }, data: { text: 'x'.repeat(bytes) } };
}

async function* trickle(bytes, pauseMs) {
  for (let at = 0; at < bytes.length; at += 20_000) yield sleep(pauseMs, bytes.subarray(at, at + 20_000));
}

async function create(send, name, bytes, { query = '', toBody = (given) => given } = {}) {
  const body = toBody(Buffer.from(JSON.stringify(configMap(name, bytes))));
  const reply = await send({ method: 'POST', path: SCRATCH + query, body });
  // A write that is sent twice gets 409.
  assert.deepEqual([reply.status, (await json(reply.body)).data?.text.length], [201, bytes]);
}

async function cancel(send, path, random) {
  const { body } = await send({ method: 'GET', path });
  let left = random() * 50_000;
  for await (const chunk of body) if ((left -= chunk.length) < 0) break;
}

/** `isSlow` marks those that take their time on purpose. */
export const WORK = [
  {
    name: 'read',
    async run(send) {
      const { body } = await send({ method: 'GET', path: `${STOCK.path}/stock-0` });
      assert.equal((await json(body)).data.text.length, STOCK.bytes);
    },
  },
  {
    name: 'write',
    async run(send, _random, id) {
      await create(send, `soak-${id}`, 20_000);
      assert.equal(
        (await json((await send({ method: 'DELETE', path: `${SCRATCH}/soak-${id}` })).body)).status,
        'Success',
      );
    },
  },
  { name: 'large write', run: (send, _random, id) => create(send, `soak-${id}`, 600_000, { query: '?dryRun=All' }) },
  {
    name: 'slow upload',
    isSlow: true,
    run(send, random, id) {
      const toBody = (bytes) => Readable.from(trickle(bytes, random() * 400));
      return create(send, `soak-${id}`, 200_000, { query: '?dryRun=All', toBody });
    },
  },
  {
    name: 'slow reader',
    isSlow: true,
    async run(send, random) {
      const { body } = await send({ method: 'GET', path: `${STOCK.path}?labelSelector=!absent&resourceVersion=0` });
      await sleep(random() * 4000);
      assert.ok((await json(body)).items.length >= STOCK.count);
    },
  },
  {
    name: 'cancelled watch',
    run: (send, random) => cancel(send, `${STOCK.path}?watch=true&resourceVersion=0`, random),
  },
  { name: 'cancelled list', run: (send, random) => cancel(send, `${STOCK.path}?resourceVersion=0`, random) },
  {
    name: 'quiet watch',
    isSlow: true,
    async run(send) {
      const path = `${STOCK.path}?watch=true&fieldSelector=metadata.name=absent&timeoutSeconds=5`;
      assert.deepEqual(await (await send({ method: 'GET', path })).body.toArray(), []);
    },
  },
];

import { PassThrough, Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { until } from '../../lab/index.js';
import { bufferBody } from '../../src/client/body.js';
import { connectToFake } from '../support/client.js';

const MIB = 1 << 20;
const chunk = Buffer.alloc(MIB / 16, 'x');
const upload = (mib) => Readable.from(Array(mib * 16).fill(chunk), { objectMode: false });

test('bodies held for replay share 32 MiB, which is free again once they are answered or have failed', async () => {
  const waiting = [];
  const { kube } = await connectToFake(async (request, response) => {
    const { length } = await buffer(request);
    // Only a body that was held has a known length.
    const answer = () => response.end(`${request.headers['content-length'] ? 'held' : 'streamed'} ${length / MIB}`);
    if (request.url === '/wait') waiting.push(answer);
    else answer();
  });
  const post = async (path, mib) =>
    (await kube.fetch(path, { method: 'POST', body: Readable.toWeb(upload(mib)) })).text();

  for (let count = 0; count < 5; count++) {
    const broken = new PassThrough();
    const held = bufferBody(broken);
    broken.write(Buffer.alloc(7 * MIB), () => broken.destroy(new Error('mine')));
    await expect(held).rejects.toThrow('mine');
  }
  const first = [];
  for (const count of [1, 2, 3, 4]) {
    first.push(post('/wait', 8));
    await until(() => waiting.length === count);
  }
  expect([await post('/', 1), await post('/', 1 / 16)]).toEqual(['streamed 1', 'held 0.0625']);
  for (const answer of waiting) answer();
  expect(await Promise.all(first)).toEqual(Array(4).fill('held 8'));
  expect(await post('/', 8)).toBe('held 8');
});

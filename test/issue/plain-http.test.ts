import { expect, test } from 'vitest';
import { sendJson, startHttpServer } from '../../lab/index.js';
import { owned, testScratch } from '../support/fixtures.js';

test('nothing is issued for a plain http address, such as that of kubectl proxy', async () => {
  const methods = [];
  const proxy = await owned(
    startHttpServer(({ method }, response) => sendJson(response, 200, { ok: methods.push(method) })),
  );
  const result = await (await testScratch()).cli(['issue', 'serviceaccount', 'ci', '--server', proxy.url]);
  expect(result).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining('[server-not-https]') });
  expect(methods.filter((method) => method !== 'GET')).toEqual([]);
});

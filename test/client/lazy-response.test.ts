import { Readable } from 'node:stream';
import { expect, test } from 'vitest';
import { LazyResponse } from '../../src/client/lazy-response.js';
import { fc } from '../support/property.js';

const USES = {
  text: (response) => response.text(),
  json: (response) => response.json(),
  arrayBuffer: async (response) => [...new Uint8Array(await response.arrayBuffer())],
  blob: (response) => response.blob().then(async (blob) => [blob.type, await blob.text()]),
  formData: async (response) => [...(await response.formData())],
  clone: (response) => response.clone().text(),
  stream: (response) => new Response(response.body).text(),
  locked: (response) => response.body.locked,
  bodyUsed: (response) => response.bodyUsed,
};

async function outcomes(response, uses) {
  const seen = [];
  for (const use of uses)
    seen.push(
      await Promise.resolve(response)
        .then(USES[use])
        .catch((error) => error.name),
    );
  return seen;
}

test("under any sequence of uses, it behaves as the platform's Response", async () => {
  const bodies = fc.constantFrom('{"a":"é"}', '\ufeff[1]', 'a=b', '').map((text) => Buffer.from(text));
  const types = fc.constantFrom('application/json', 'application/x-www-form-urlencoded');
  const uses = fc.array(fc.constantFrom(...Object.keys(USES)), { minLength: 1, maxLength: 4 });
  const property = fc.asyncProperty(bodies, types, uses, fc.boolean(), async (bytes, type, sequence, streams) => {
    const source = streams ? Readable.from([bytes], { objectMode: false }) : bytes;
    const init = { status: 201, headers: { 'content-type': type } };
    expect(await outcomes(new LazyResponse(source, init), sequence)).toEqual(
      await outcomes(new Response(bytes, init), sequence),
    );
  });
  await fc.assert(property, { numRuns: 500 });
});

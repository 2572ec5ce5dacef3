// KUBECRED_SOAK_SECONDS=600 runs the whole soak, and KUBECRED_SEED another mix.
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { installCondaPackages, run, stdoutOf } from '../../lab/index.js';
import { describeNeeding } from '../support/needs.js';
import { WORK } from './soak/work.js';

const { KUBECRED_SOAK_SECONDS: seconds = '25', KUBECRED_SEED: seed = '1' } = process.env;
const timeout = (Number(seconds) + 300) * 1000;

describeNeeding(['conda'], 'on Node 24, under cancels, slow readers, slow uploads, cuts and GOAWAY', () => {
  test('only requests on a connection that was cut fail, none stalls, and memory is flat', { timeout }, async () => {
    const main = fileURLToPath(new URL('soak/main.ts', import.meta.url));
    const args = ['--expose-gc', '--import', 'tsx', main, seconds, seed];
    const node = join(await installCondaPackages('node', ['nodejs=24']), 'node');
    const output = await stdoutOf(run(node, args, { timeoutMs: timeout }));
    const { failures, done, cuts, goaways, longestAfterCutMs, megabytes } = JSON.parse(output);
    expect(failures, output).toEqual([]);
    expect([Object.keys(done).length, cuts > 0, goaways > 0], output).toEqual([WORK.length, true, true]);
    expect(longestAfterCutMs, output).toBeLessThan(4000);
    // Bodies that are under way come and go, so the lowest of each half is compared.
    expect(Math.min(...megabytes.slice(5)) - Math.min(...megabytes.slice(0, 5)), output).toBeLessThan(15);
  });
});

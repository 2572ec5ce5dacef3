import { expect, test } from 'vitest';
import { stdoutOf } from '../../lab/index.js';
import { ROOT } from '../support/examples.js';
import { testScratch } from '../support/fixtures.js';

const REPORT_CACHE = `const vm = require('node:vm');
vm.Script = class extends vm.Script {
  constructor(source, options) {
    super(source, options);
    console.log('cache:', options.cachedData ? (this.cachedDataRejected ? 'rejected' : 'used') : 'none');
  }
};`;

async function cachesOf(command, prelude = '') {
  const scratch = await testScratch();
  const hook = await scratch.write('hook.cjs', REPORT_CACHE + prelude);
  const args = ['--require', hook, `${ROOT}dist/cli/main.js`, command, '--help'];
  return (await stdoutOf(scratch.run(process.execPath, args))).match(/(?<=^cache: )\w+/gm);
}

test.each(['request', 'get-token', 'list'])(
  '%s uses its code cache only on the Node that built it',
  async (command) => {
    expect(await cachesOf(command)).toContain('used');
    const otherPatch = "Object.defineProperty(process.versions, 'v8', { value: process.versions.v8 + '1' });";
    expect(new Set(await cachesOf(command, otherPatch))).toEqual(new Set(['none']));
  },
);

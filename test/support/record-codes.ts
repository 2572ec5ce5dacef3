// Notes each code that the product raises under test, for scripts/check-codes.ts: errors that src/ makes in this
// process, codes that a child process prints, and those in a gateway's answers.
import { appendFileSync } from 'node:fs';
import { afterAll } from 'vitest';
import { resultListeners } from '../../lab/run.js';
import { KubecredError } from '../../src/core/error.js';
import { raised } from './raised.js';

const file = process.env.KUBECRED_RAISED_CODES;
if (file) {
  class RecordedError extends Error {
    constructor(...args) {
      super(...args);
      // An error that a test makes for itself proves nothing.
      const maker = this.stack
        .split('\n')
        .find((line) => /^ +at /.test(line) && !/core\/error|record-codes/.test(line));
      if (!maker?.includes('/test/')) queueMicrotask(() => raised.add(this.code));
    }
  }
  Object.setPrototypeOf(KubecredError, RecordedError);
  resultListeners.add(({ stdout, stderr }) => {
    for (const [, code] of (stdout + stderr).matchAll(/(?:\[|"code": ?")([a-z\d-]+)["\]]/g)) raised.add(code);
  });
  afterAll(() => appendFileSync(file, [...raised].map((code) => `${code}\n`).join('')));
}

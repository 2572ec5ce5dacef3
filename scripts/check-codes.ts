// Fails unless the tests have raised every error code. Run them first with KUBECRED_RAISED_CODES set to a new file.
import { readFileSync } from 'node:fs';
import { catalogue } from '../src/core/codes/index.js';

const file = process.env.KUBECRED_RAISED_CODES;
if (!file) throw new Error('KUBECRED_RAISED_CODES is not set');
const raised = new Set(readFileSync(file, 'utf8').split('\n'));
const codes = Object.values(catalogue).flatMap(Object.keys);
const missing = codes.filter((code) => !raised.has(code));
console.log(`The tests raised ${codes.length - missing.length} of ${codes.length} codes.`);
if (missing.length > 0) {
  console.error(`No test raised: ${missing.join(', ')}`);
  process.exitCode = 1;
}

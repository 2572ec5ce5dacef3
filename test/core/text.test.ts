import { execFileSync } from 'node:child_process';
import { inspect } from 'node:util';
import { expect, test } from 'vitest';
import { formatDuration, parseDuration } from '../../src/core/duration.js';
import { KubecredError, toKubecredError } from '../../src/core/error.js';
import { redact } from '../../src/core/redact.js';
import { Secret } from '../../src/core/secret.js';
import { shellCommand } from '../../src/core/shell-command.js';
import { printable } from '../../src/core/text.js';
import { fc } from '../support/property.js';

const anyText = fc.string({
  unit: fc.oneof(
    fc.constantFrom(...'\'"\\$`! \n\x1b\u202e~#=*'.split('')),
    fc.string({ unit: 'binary', maxLength: 1 }),
  ),
});
const word = fc.stringMatching(/^[a-z]{12,20}[0-9]{2}$/);

test('a Secret never prints', () => {
  const holder = { secret: new Secret('sample-secret') };
  const shown = [
    String(holder.secret),
    JSON.stringify(holder),
    inspect(holder, { showHidden: true, customInspect: false }),
  ];
  expect(shown.join()).not.toContain('sample-secret');
  expect(holder.secret.reveal()).toBe('sample-secret');
});

test('a known secret is masked wherever it stands', () => {
  fc.assert(
    fc.property(anyText, word, anyText, (before, secret, after) => {
      expect(redact(before + secret + after + secret, [secret])).not.toContain(secret);
    }),
  );
});

test('an error masks whatever is shaped like a secret, in all its parts', () => {
  const shape = fc.constantFrom(
    'Bearer @',
    'eyJhbGciOi.@.sig',
    'https://user:#@host',
    'k8s-aws-v1.@',
    '--client-secret=@',
    '{"refresh_token": "@"}',
    '-----BEGIN EC PRIVATE KEY-----\n@\n-----END EC PRIVATE KEY-----',
  );
  fc.assert(
    fc.property(anyText, shape, word, anyText, (before, template, secret, after) => {
      const text = `${before} ${template.replace(/[#@]/, secret)} ${after}`;
      const error = new KubecredError('exec-failed', text, { fix: text, evidence: [text] });
      expect(inspect(error)).not.toContain(secret);
    }),
  );
});

test('ordinary words are not masked', () => {
  const text = 'Basic authentication failed: the token is in /run/token at https://cluster:6443/a@b';
  expect(redact(text)).toBe(text);
});

test('an unknown error is reported without its message', () => {
  const error = toKubecredError(new SyntaxError('sample-secret is not JSON'));
  expect(error.code).toBe('internal');
  expect(inspect(error)).not.toContain('sample-secret');
});

test('printable text has no control character, and a bounded length', () => {
  fc.assert(fc.property(anyText, (text) => !/[\p{Cc}\p{Cf}]/u.test(printable(text))));
  expect(printable('x'.repeat(1e6)).length).toBeLessThan(1100);
});

test('bash reads any suggested command back as the same words', () => {
  const words = fc.sample(anyText, 300).filter((text) => !text.includes('\0'));
  const printed = execFileSync('bash', ['-c', shellCommand('printf', '%s\\0', ...words)], { encoding: 'utf8' });
  expect(printed.split('\0').slice(0, -1)).toEqual(words);
});

test('durations are read and written as in kubectl', () => {
  expect(['90', '1h30m', '1.5s', '2d'].map((text) => parseDuration(text, 'it'))).toEqual([
    90_000, 5_400_000, 1500, 172_800_000,
  ]);
  for (const text of ['', '-1s', '1 h', '1y']) expect(() => parseDuration(text, 'it')).toThrow('not a duration');
  expect([500, 61_000, 3_600_000, 90_000_000].map(formatDuration)).toEqual(['500ms', '1m 1s', '1h', '1d 1h']);
});

import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { maskLine } from '../../src/doctor/repair/mask.js';
import { fc } from '../support/property.js';

const secret = fc.stringMatching(/^[A-Za-z0-9+/=._~!@$%^&*-]{0,30}$/).map((tail) => `Zq7x${tail}`);
const layouts = [
  (value) => stringify(value),
  (value) => stringify(value, { collectionStyle: 'flow', lineWidth: 0 }),
  (value) => stringify(value, { defaultStringType: 'BLOCK_LITERAL', defaultKeyType: 'PLAIN' }),
  (value) => stringify(value).replace(/^/gm, '# '),
  (value) => JSON.stringify(value),
  (value) => JSON.stringify(value, null, '\t'),
];

test('no line of a diff shows a secret, wherever it stands and however the file is laid out', () => {
  fc.assert(
    fc.property(secret, fc.constantFrom(...layouts), (value, layout) => {
      const exec = { command: `tool ${value}`, args: [value, `--key=${value}`], env: [{ name: 'A', value }] };
      const user = { token: value, password: value, 'client-key-data': value, unknown: value, exec };
      const cluster = {
        server: `https://me:${encodeURIComponent(value)}@host`,
        'proxy-url': `http://me:${value}@host`,
      };
      const lines = layout({ users: [{ user }], clusters: [{ cluster }] }).split('\n');
      expect(lines.map((line) => maskLine(line, [])).join('\n')).not.toContain('Zq7x');
    }),
  );
});

test.each(['- name: "123"', '    server: https://host:6443', '      command: /usr/bin/tool', '  "kind": "Config",'])(
  '%j is shown as it is',
  (line) => expect(maskLine(line, [])).toBe(line),
);

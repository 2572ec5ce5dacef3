import { expect, test } from 'vitest';
import { resolvePath } from '../../src/client/paths.js';
import { resolveRoute } from '../../src/transport/route.js';
import { fc } from '../support/property.js';

const PIECES = '/|/|/|/|/|.|?|#|%|\\| |:|@|&|=|é|api|k8s|a-b|..|%2e|/api|/k8s|.evil.test'.split('|');

test.each(['', '/k8s'])(
  'below the prefix "%s", a URL gives the path that the URL parser gives, or is refused',
  (prefix) => {
    const origin = 'https://cluster.test';
    const route = resolveRoute({ server: origin + prefix }, { env: {}, platform: 'linux' });
    const property = fc.property(fc.array(fc.constantFrom(...PIECES), { maxLength: 7 }), (pieces) => {
      const written = origin + pieces.join('');
      const url = URL.parse(written, origin);
      if (url?.origin === origin && `${url.pathname}/`.startsWith(`${prefix}/`)) {
        expect(resolvePath(route, written)).toBe(url.pathname + url.search);
      } else expect(() => resolvePath(route, written)).toThrow(expect.objectContaining({ code: 'foreign-url' }));
    });
    fc.assert(property, { numRuns: 5000 });
  },
);

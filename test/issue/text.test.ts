import { expect, test } from 'vitest';
import { kubeconfigText } from '../../lab/index.js';
import { connect, newKubeconfig } from '../../src/index.js';
import { formatLogin } from '../../src/issue/login.js';
import { mergeLogin } from '../../src/issue/merge.js';
import { deriveName, isValidName } from '../../src/kube/names.js';
import { parseKubeconfig } from '../../src/kubeconfig/parse.js';
import { fc } from '../support/property.js';
import { offlineDesk, SERVER, view } from './support.js';

const LOOKALIKES = 'no ON y ~ null 0123 0x1f 0o7 1e3 1_000 1:30 .inf .NaN 2001-01-01 << = --- ... __proto__'.split(' ');
const MARKS = Array.from(
  ':#-?&*!|>%@`\'"\\{}[],$ \t\r\n\u001b\u007f\u0085\u009f\u00a0\u2028\u2029\ufeff\ufffe\uffffé😀a1',
);

const anyText = fc.oneof(
  fc.constantFrom(...LOOKALIKES),
  fc.string({ unit: fc.constantFrom(...MARKS, ': ', ' #'), minLength: 1, maxLength: 60, size: 'max' }),
  fc.string({ unit: 'binary', minLength: 1 }),
);

const loginFor = (text: string) => ({
  name: text,
  namespace: text,
  subject: text,
  cluster: { server: SERVER, 'certificate-authority': `/${text}` },
  user: { tokenFile: `/${text}` },
});
const BASES = [kubeconfigText({ name: 'base' }), '{"kind": "Config", "apiVersion": "v1"}', 'users: [{name: base}]\r\n'];
const merged = (base: string, text: string) =>
  mergeLogin(base, loginFor(text), { file: '/config', force: false, select: true });

test('any name or path is read back as the same text, written alone or merged', () => {
  fc.assert(
    fc.property(anyText, fc.constantFrom(...BASES), (text, base) => {
      for (const written of [formatLogin(loginFor(text)), merged(base, text)]) {
        const { contexts, users } = parseKubeconfig(written, '/config');
        expect(contexts.get(text).fields).toMatchObject({ cluster: text, user: text, namespace: text });
        expect(users.get(text).fields.tokenFile).toBe(`/${text}`);
      }
    }),
  );
});

// kubectl takes a tenth of a second to start, so each of its runs reads many entries.
test('kubectl reads any name or path as the same text', async () => {
  const { scratch } = await offlineDesk();
  const batches = fc.uniqueArray(anyText, { minLength: 8, maxLength: 12 });
  await fc.assert(
    fc.asyncProperty(batches, fc.constantFrom('', ...BASES), async (texts, base) => {
      const { contexts, clusters, users } = await view(
        scratch,
        await scratch.write('config', texts.reduce(merged, base)),
      );
      for (const text of texts) {
        expect(contexts.get(text)).toMatchObject({ cluster: text, user: text, namespace: text });
        expect(clusters.get(text)['certificate-authority']).toBe(`/${text}`);
        expect(users.get(text)).toEqual({ tokenFile: `/${text}` });
      }
    }),
    { numRuns: 15 },
  );
});

test('new leads both kubecred and kubectl to a token file of any name', async () => {
  const { scratch } = await offlineDesk();
  const host = { cwd: scratch.dir, env: scratch.env };
  const fileNames = anyText.filter((text) => !/[/\0]|^\.\.?$/.test(text));
  const names = anyText.filter((text) => isValidName('text', text));
  await fc.assert(
    fc.asyncProperty(fileNames, names, async (fileName, context) => {
      const tokenFile = await scratch.write(`tokens/${fileName}`, 'abc');
      const { file } = await newKubeconfig({ server: SERVER, tokenFile, context, out: 'out', force: true, host });
      const kube = await connect({ kubeconfig: file, host });
      await kube.close();
      expect(kube.target).toMatchObject({ context, auth: { tokenFile } });
      const { current, users } = await view(scratch, file);
      expect([current, users.get(context)]).toEqual([context, { tokenFile }]);
    }),
    { numRuns: 25 },
  );
});

test('a derived name is valid for any object, and differs where its words do', () => {
  fc.assert(
    fc.property(anyText, anyText, (a, b) => {
      expect(isValidName('label', deriveName([a, b]))).toBe(true);
      expect(deriveName([`${a}-${b}`, b])).not.toBe(deriveName([a, `${b}-${b}`]));
    }),
  );
});

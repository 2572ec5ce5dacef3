import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { ROOT } from '../support/examples.js';

test('only the credentials layer and the kubeconfig resolver ask whether a login is exec or OIDC', () => {
  const asks =
    /\bauth\??\.(?:exec|oidc)\b|\b(?:exec|oidc)\b[^;\n]*\} = [\w.]*auth\b|\bauth: \{ (?:exec|oidc) \}|method\.name [=!]==/;
  const layers = readdirSync(`${ROOT}src`, { recursive: true, encoding: 'utf8' })
    .filter((file) => file.endsWith('.ts') && asks.test(readFileSync(`${ROOT}src/${file}`, 'utf8')))
    .map((file) => file.split('/')[0]);
  expect(new Set(layers)).toEqual(new Set(['credentials', 'kubeconfig']));
});

import { rmSync } from 'node:fs';
import { expect, test } from 'vitest';
import { CLI } from '../../lab/index.js';
import { failureOf } from '../support/client.js';
import { setUp, stanza } from './support.js';

const env = { CLOUDSDK_AUTH_ACCESS_TOKEN: 'of-the-shell' };
const WRAPPER = `#!/bin/sh\nCLOUDSDK_AUTH_ACCESS_TOKEN=of-the-wrapper exec '${CLI}' "$@"\n`;

test('a wrapper that is named kubecred is run, as kubectl would run it', async () => {
  const { scratch, sent } = await setUp();
  const elsewhere = await scratch.write('tools/kubecred', WRAPPER, 0o755);
  expect(await sent(stanza(`${elsewhere} get-token --gke`), env)).toBe('of-the-wrapper');
  for (const name of ['kubecred', 'kubectl-cred']) {
    rmSync(scratch.path('.bin', name));
    await scratch.write(`.bin/${name}`, WRAPPER, 0o755);
  }
  expect(await sent(stanza('kubecred get-token --gke'), env)).toBe('of-the-wrapper');
  expect(await sent(stanza('kubectl cred get-token --gke'), env)).toBe('of-the-wrapper');
  const unusable = await scratch.write('plain/kubecred', WRAPPER, 0o644);
  expect((await failureOf(sent(stanza(`${unusable} get-token --gke`), env))).code).toMatch(/^exec-/);
});

test('no process is started for this program, or for one that is not installed', async () => {
  const { scratch, sent } = await setUp();
  // The script cannot start without Node.
  rmSync(scratch.path('.bin/node'));
  for (const command of ['kubecred', CLI, '/absent/kubecred']) {
    expect(await sent(stanza(`${command} get-token --gke`), env)).toBe('of-the-shell');
  }
});

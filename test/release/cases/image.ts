import { createHash } from 'node:crypto';
import { readdir, readFile } from 'node:fs/promises';
import { gunzipSync } from 'node:zlib';
import { expect, it } from 'vitest';
import { stdoutOf } from '../../../lab/index.js';
import { testScratch } from '../../support/fixtures.js';
import type { Release } from '../support.js';

const digestOf = (bytes: Buffer) => `sha256:${createHash('sha256').update(bytes).digest('hex')}`;

export function imageCases(release: Release) {
  it('is an OCI layout of the executable and its libraries, with no shell, for a user who is not root', async () => {
    const scratch = await testScratch();
    await stdoutOf(scratch.run('tar', ['-xf', release.image]));
    const blob = async ({ digest, size }) => {
      const bytes = await readFile(scratch.path('blobs', digest.replace(':', '/')));
      expect({ digest: digestOf(bytes), size: bytes.length }).toEqual({ digest, size });
      return bytes;
    };
    const index = JSON.parse(await readFile(scratch.path('index.json'), 'utf8'));
    const manifest = JSON.parse(await blob(index.manifests[0]));
    const { config, rootfs } = JSON.parse(await blob(manifest.config));
    const layer = gunzipSync(await blob(manifest.layers[0]));
    expect(rootfs.diff_ids).toEqual([digestOf(layer)]);
    expect(config).toMatchObject({ User: '1000:1000', Entrypoint: ['/usr/bin/kubecred'] });

    await scratch.write('root/.keep', '');
    await stdoutOf(scratch.run('tar', ['-xf', '-', '-C', 'root'], { input: layer }));
    const entries = await readdir(scratch.path('root'), { recursive: true, withFileTypes: true });
    const others = entries.filter((entry) => !entry.isDirectory() && !/\.so\.\d+$|^\.keep$/.test(entry.name));
    expect(others.map(({ name }) => name).sort()).toEqual(['LICENSE', 'group', 'kubecred', 'nsswitch.conf', 'passwd']);
    expect(digestOf(await readFile(scratch.path('root/usr/bin/kubecred')))).toBe(
      digestOf(await readFile(release.binary)),
    );
  });
}

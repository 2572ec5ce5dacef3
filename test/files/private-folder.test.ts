import fs from 'node:fs';
import { describe, expect, test } from 'vitest';
import { until } from '../../lab/index.js';
import { ifPossible } from '../../src/core/files.js';
import { openPrivateFolder, reopenPrivateFolder } from '../../src/core/private-folder.js';
import { modeOf, read } from '../issue/support.js';
import { owned, testScratch } from '../support/fixtures.js';
import { namesIn, startScript } from './support.js';

async function setUp() {
  const scratch = await testScratch();
  const outside = await scratch.write('outside/kubecred/config', 'private');
  const folder = await owned(openPrivateFolder(scratch.path('app/kubecred')));
  const swap = (part) => {
    fs.renameSync(scratch.path(part), scratch.path('moved'));
    fs.symlinkSync(scratch.path(part.replace('app', 'outside')), scratch.path(part));
  };
  const expectUntouched = () => {
    const dir = scratch.path('outside/kubecred');
    expect([read(outside), namesIn(dir), modeOf(dir)]).toEqual(['private', ['config'], 0o755]);
  };
  fs.chmodSync(scratch.path('outside/kubecred'), 0o755);
  return { scratch, folder, outside, swap, expectUntouched };
}

test('a link in the place of a file is not read, and is replaced or removed itself', async () => {
  const { scratch, folder, outside, expectUntouched } = await setUp();
  fs.symlinkSync(outside, `${folder.path}/config`);
  fs.mkdirSync(`${folder.path}/deep`);
  fs.symlinkSync(scratch.path('outside'), `${folder.path}/deep/link`);
  expect([folder.has('config'), folder.read('config')]).toEqual([true, undefined]);
  folder.write('config', 'new');
  folder.remove('deep');
  expect([namesIn(folder.path), read(`${folder.path}/config`)]).toEqual([['config'], 'new']);
  expectUntouched();
});

test('a closed folder cannot be used, and one that is gone is not recreated', async () => {
  const { folder } = await setUp();
  folder.close();
  expect(() => folder.write('config', '')).toThrow('closed');
  fs.rmdirSync(folder.path);
  expect(reopenPrivateFolder(folder.realPath)).toBeUndefined();
});

// Only Linux can reach a folder through its descriptor, in /proc.
describe.runIf(process.platform === 'linux')('a folder that is swapped for a link', () => {
  test.each(['app/kubecred', 'app'])('at %s during the wait for its lock leads nowhere else', async (part) => {
    const { scratch, folder, swap, expectUntouched } = await setUp();
    folder.write('config', 'old');
    folder.write('config.lock', '');
    const waiting = folder.withLock('config', () => {
      folder.rename('config', 'config.damaged');
      folder.write('config', `after ${folder.read('config.damaged')?.toString()}`);
    });
    swap(part);
    folder.remove('config.lock');
    await waiting;
    expect(read(scratch.path(part === 'app' ? 'moved/kubecred/config' : 'moved/config'))).toBe('after old');
    expect(() => reopenPrivateFolder(folder.realPath)).toThrow(expect.objectContaining({ code: 'folder-unsafe' }));
    expectUntouched();
  });

  test('over and over leads no open, read, write or removal outside', async () => {
    const { scratch, folder, expectUntouched } = await setUp();
    fs.symlinkSync(scratch.path('outside/kubecred'), scratch.path('app/link'));
    const swapper = startScript(
      scratch,
      `fs.writeSync(1, 'started');
       const moves = [['kubecred', 'real'], ['link', 'kubecred'], ['kubecred', 'link'], ['real', 'kubecred']];
       for (;;) for (const [from, to] of moves) fs.renameSync('app/' + from, 'app/' + to);`,
    );
    await until(() => swapper.output().stdout);
    const seen = { opened: 0, refused: 0 };
    while (seen.opened < 100 || seen.refused < 100) {
      const again = ifPossible(() => reopenPrivateFolder(folder.realPath));
      seen[again ? 'opened' : 'refused'] += 1;
      expect(again?.read('config')).toBeUndefined();
      again?.write('config', 'new');
      again?.empty();
      again?.close();
    }
    await swapper.kill();
    expectUntouched();
  });
});

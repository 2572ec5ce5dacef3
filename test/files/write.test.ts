import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { until } from '../../lab/index.js';
import { encodeText } from '../../src/core/encoding.js';
import { withLock } from '../../src/core/lock.js';
import { writePrivate } from '../../src/core/private-folder.js';
import { reserveWrite, writeAtomic } from '../../src/core/write.js';
import { modeOf, read } from '../issue/support.js';
import { testScratch } from '../support/fixtures.js';
import { namesIn, startScript } from './support.js';

async function setUp(content: string | Buffer = 'old\n', mode = 0o640) {
  const scratch = await testScratch();
  return { scratch, file: await scratch.write('dir/file', content, mode), names: () => namesIn(scratch.path('dir')) };
}

/** Makes a function of node:fs fail with `code`, the first `times` times. */
function failing(name, code, times = Infinity) {
  const real = fs[name];
  const spy = vi.spyOn(fs, name).mockImplementation((...args) => {
    if (times-- > 0) throw Object.assign(new Error(code), { code });
    return real(...args);
  });
  syncBuiltinESMExports();
  onTestFinished(() => (spy.mockRestore(), syncBuiltinESMExports()));
}

test('a reader that has the file open sees the old content whole, and the mode stays', async () => {
  const { file, names } = await setUp();
  const fd = fs.openSync(file, 'r');
  writeAtomic(file, 'new');
  expect([fs.readFileSync(fd, 'utf8'), read(file), modeOf(file), names()]).toEqual(['old\n', 'new', 0o640, ['file']]);
  fs.closeSync(fd);
});

test('a chain of links to a file that does not exist yet is followed', async () => {
  const { scratch } = await setUp();
  fs.symlinkSync('dir/second', scratch.path('first'));
  fs.symlinkSync('../target', scratch.path('dir/second'));
  writeAtomic(scratch.path('first'), 'new');
  expect([read(scratch.path('target')), modeOf(scratch.path('target'))]).toEqual(['new', 0o600]);
  expect(fs.readlinkSync(scratch.path('first'))).toBe('dir/second');
});

test.each([
  ['a loop of links', 'file', 'form a loop'],
  ['a link into a missing directory', 'absent/file', 'no such file'],
  ['a directory', '.', 'it is a directory'],
  ['a device', '/dev/null', 'a device or a pipe'],
])('%s is refused by name', async (_, target, reason) => {
  const { file } = await setUp();
  fs.rmSync(file);
  fs.symlinkSync(target, file);
  expect(() => writeAtomic(file, 'new')).toThrow(reason);
  expect(fs.readlinkSync(file)).toBe(target);
});

test.each(['x', 'longer than before\n'])('hard links stay one file: %j', async (content) => {
  const { scratch, file } = await setUp();
  fs.linkSync(file, scratch.path('twin'));
  writeAtomic(file, content);
  expect(read(scratch.path('twin'))).toBe(content);
});

test.each(['utf8', 'utf16le', 'utf16be'])('space inside a %s file is newlines, and is given back', async (encoding) => {
  const before = encodeText('a: b', encoding);
  const { scratch, file } = await setUp(before);
  fs.linkSync(file, scratch.path('twin'));
  const reservation = reserveWrite(file, before.length + 4);
  expect(fs.readFileSync(file)).toEqual(encodeText(`a: b${'\n'.repeat(encoding === 'utf8' ? 4 : 2)}`, encoding));
  reservation.release();
  expect(fs.readFileSync(file)).toEqual(before);
});

test("the next write removes a killed writer's temporary file, and not a running one's", async () => {
  const { scratch, file, names } = await setUp();
  const writer = startScript(scratch, `reserveWrite('dir/file', 100)`);
  await until(() => names().length === 2);
  writeAtomic(file, 'new');
  expect(names()).toHaveLength(2);
  await writer.kill();
  writeAtomic(file, 'newer');
  expect(names()).toEqual(['file']);
});

test('on a file system without hard links, the lock still excludes', async () => {
  const { file, names } = await setUp();
  failing('linkSync', 'EPERM');
  const second = () => withLock(file, () => {}, undefined, { timeout: 0 });
  await expect(withLock(file, second)).rejects.toMatchObject({ code: 'kubeconfig-locked' });
  expect(names()).toEqual(['file']);
});

describe('where Windows refuses to rename over an open file', () => {
  function onWindows(refusals) {
    const { platform } = process;
    Object.defineProperty(process, 'platform', { value: 'win32' });
    onTestFinished(() => void Object.defineProperty(process, 'platform', { value: platform }));
    failing('renameSync', 'EPERM', refusals);
  }

  test('the rename is tried again', async () => {
    const { file } = await setUp();
    onWindows(3);
    writePrivate(file, 'new');
    expect(read(file)).toBe('new');
  });

  test('a file that stays open is written in place', async () => {
    const { file, names } = await setUp();
    const { ino } = fs.statSync(file);
    onWindows(Infinity);
    writeAtomic(file, 'new');
    expect([read(file), fs.statSync(file).ino, names()]).toEqual(['new', ino, ['file']]);
  });
});

import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { fetchBinaries, until } from '../../lab/index.js';
import { withLock } from '../../src/core/lock.js';
import { temporaryName } from '../../src/core/temporary.js';
import { testScratch } from '../support/fixtures.js';
import { namesIn, startScript } from './support.js';

const HOLD = `await withLock('kube/config', () => new Promise(() => {}))`;
const QUICK = { timeout: 100 };

async function setUp() {
  const scratch = await testScratch();
  const file = await scratch.write('kube/config', '');
  const held = () => until(() => fs.existsSync(`${file}.lock`));
  /** A lock as another process would have left it. */
  const plant = (claim: string) => {
    fs.writeFileSync(scratch.path('kube', claim), '');
    fs.linkSync(scratch.path('kube', claim), `${file}.lock`);
  };
  return { scratch, file, held, plant, names: () => namesIn(scratch.path('kube')) };
}

function fake(...toFake) {
  vi.useFakeTimers({ toFake });
  onTestFinished(() => void vi.useRealTimers());
}

test('kubectl respects the lock, and can write once it is released', async () => {
  const { scratch, file, names } = await setUp();
  const { kubectl } = await fetchBinaries();
  const write = () => scratch.run(kubectl, ['--kubeconfig', file, 'config', 'set-context', 'a']);
  expect((await withLock(file, write)).stderr).toContain('config.lock: file exists');
  expect([(await write()).code, names()]).toEqual([0, ['config']]);
});

test('when its holder is killed, the waiters take it one at a time, and nothing is left', async () => {
  const { scratch, file, held, names } = await setUp();
  const holder = startScript(scratch, HOLD);
  await held();
  const add = `await withLock('kube/config', async () => {
    const text = fs.readFileSync('kube/config', 'utf8');
    await new Promise((resolve) => setTimeout(resolve, 30));
    writeAtomic('kube/config', text + 'x');
  })`;
  const waiters = [1, 2, 3, 4].map(() => startScript(scratch, `console.log('waiting'); ${add}; process.exit()`));
  await until(() => waiters.every((waiter) => waiter.output().stdout));
  expect(fs.readFileSync(file, 'utf8')).toBe('');
  await holder.kill();
  await Promise.all(waiters.map(({ result }) => result));
  expect([fs.readFileSync(file, 'utf8'), names()]).toEqual(['xxxx', ['config']]);
});

test('a stopped holder keeps the lock, and is named', async () => {
  const { scratch, file, held } = await setUp();
  const holder = startScript(scratch, HOLD);
  await held();
  void holder.kill('SIGSTOP');
  fs.utimesSync(`${file}.lock`, 0, 0);
  await expect(withLock(file, () => {}, undefined, QUICK)).rejects.toMatchObject({
    code: 'kubeconfig-locked',
    evidence: [expect.stringContaining(`process ${holder.child.pid}`)],
    details: { file: `${file}.lock` },
  });
});

// Only Linux shows when a process started, in /proc.
test.runIf(process.platform === 'linux')("a later process with the holder's ID is not taken for it", async () => {
  const { file, plant, names } = await setUp();
  plant(temporaryName().replace(/^(\.kubecred-\d+)-\d+/, '$1-1'));
  await withLock(file, () => {}, undefined, QUICK);
  expect(names()).toEqual(['config']);
});

test('a holder in another container keeps the lock only while it touches it', async () => {
  const { file, plant } = await setUp();
  plant('.kubecred-1-1-00000000-00000000.tmp');
  fake('performance');
  let taken = false;
  const waiting = withLock(file, () => (taken = true));
  for (const time of [1, 2, 3]) {
    fs.utimesSync(`${file}.lock`, time, time);
    vi.advanceTimersByTime(10_000);
    await sleep(100);
  }
  expect(taken).toBe(false);
  vi.advanceTimersByTime(16_000);
  expect(await waiting).toBe(true);
});

test('a holder touches its lock', async () => {
  const { file } = await setUp();
  fake('setInterval', 'clearInterval');
  await withLock(file, () => {
    fs.utimesSync(`${file}.lock`, 0, 0);
    vi.advanceTimersByTime(1000);
    expect(fs.statSync(`${file}.lock`).mtimeMs).toBeGreaterThan(0);
  });
});

test('setting the clock back does not lengthen the wait', async () => {
  const { scratch, file } = await setUp();
  await scratch.write('kube/config.lock', '');
  fake('Date');
  const waiting = withLock(file, () => {}, undefined, QUICK);
  vi.setSystemTime(Date.now() - 3_600_000);
  await expect(waiting).rejects.toMatchObject({ code: 'kubeconfig-locked' });
});

test("a holder whose lock was removed by hand leaves the next holder's alone", async () => {
  const { scratch, file, names } = await setUp();
  await withLock(file, async () => {
    fs.rmSync(`${file}.lock`);
    await scratch.write('kube/config.lock', '');
  });
  expect(names()).toEqual(['config', 'config.lock']);
});

test('through a symbolic link, both the link and the file are locked', async () => {
  const { scratch, file } = await setUp();
  fs.symlinkSync(file, scratch.path('link'));
  const locks = () => [`${file}.lock`, scratch.path('link.lock')].map((lock) => fs.existsSync(lock));
  expect([await withLock(scratch.path('link'), locks), locks()]).toEqual([
    [true, true],
    [false, false],
  ]);
});

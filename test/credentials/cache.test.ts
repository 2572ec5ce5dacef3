import { describe, expect, test } from 'vitest';
import { KubecredError } from '../../src/core/error.js';
import { createHost } from '../../src/core/host.js';
import { Secret } from '../../src/core/secret.js';
import { createCredentialCache } from '../../src/credentials/cache.js';
import { createTestClock, failureOf } from '../support/client.js';
import { fc } from '../support/property.js';

const HOUR = 3_600_000;
const settle = () => new Promise(setImmediate);
const broken = () => new KubecredError('exec-failed', 'no login', { fix: 'Log in.' });

/** `answer` returns a life in milliseconds, or throws. */
function setUp(answer: (context) => number | undefined | Promise<number> = () => HOUR) {
  const clock = createTestClock(0);
  const runs = [];
  const source = async (_signal, context) => {
    const number = runs.push(context);
    const life = await answer(context);
    return {
      token: new Secret(`t${number}`),
      expiresAt: life === undefined ? undefined : new Date(clock.now() + life),
    };
  };
  const cache = createCredentialCache({ source, renewal: 'login' }, createHost({ clock }));
  const pass = async (ms) => {
    clock.advance(ms);
    await settle();
  };
  return { cache, clock, runs, pass, token: async () => (await cache.get()).token.reveal() };
}

describe('a credential', () => {
  test('in use is renewed in the background, five minutes before its end', async () => {
    const { token, pass, runs } = setUp();
    await token();
    await pass(HOUR - 300_001);
    expect(runs).toHaveLength(1);
    await pass(1);
    expect(runs.map(({ background }) => background)).toEqual([false, true]);
    expect(await token()).toBe('t2');
  });

  test('that nobody uses is left to expire', async () => {
    const { token, pass, runs } = setUp();
    await token();
    for (let hour = 0; hour < 48; hour++) await pass(HOUR - 300_000);
    expect(runs).toHaveLength(2);
    expect(await token()).toBe('t3');
  });

  test('with no expiry is kept until the server refuses it', async () => {
    const { cache, token, pass } = setUp(() => undefined);
    const first = await cache.get();
    await pass(1000 * HOUR);
    expect(await token()).toBe('t1');
    cache.reject(first);
    expect(await token()).toBe('t2');
    cache.reject(first);
    expect(await token()).toBe('t2');
  });

  test('that is still valid stays in use while its renewal fails, and then the user may be asked', async () => {
    const { token, pass, runs } = setUp(({ background }) => (background ? Promise.reject(broken()) : HOUR));
    await token();
    await pass(HOUR - 300_000);
    for (let second = 0; second < 299; second++) {
      await pass(1000);
      expect(await token()).toBe('t1');
    }
    expect(runs.length).toBeLessThanOrEqual(11);
    await pass(1000);
    expect(await token()).toBe(`t${runs.length}`);
  });

  test('that a caching plugin repeats is not asked for again before its end', async () => {
    const { token, pass, runs, clock } = setUp(() => HOUR - clock.now());
    for (let second = 0; second < 3599; second++) await token().then(() => pass(1000));
    expect(runs).toHaveLength(2);
  });

  test('that arrives expired is used, without a run for each request', async () => {
    const { token, pass } = setUp(() => -HOUR);
    expect([await token(), await token()]).toEqual(['t1', 't1']);
    await pass(10_000);
    expect(await token()).toBe('t2');
  });
});

describe('a program that polls each second for an hour', () => {
  test('runs a failing login 20 times, and is told when the next try is', async () => {
    const { cache, pass, runs } = setUp(() => Promise.reject(broken()));
    for (let second = 0; second < 3600; second++) await failureOf(cache.get()).then(() => pass(1000));
    expect(runs).toHaveLength(20);
    expect(await failureOf(cache.get())).toMatchObject({
      code: 'exec-failed',
      evidence: [expect.stringContaining('next is allowed in')],
    });
  });

  test('runs a login that the server keeps refusing 21 times', async () => {
    const { cache, pass, runs } = setUp(() => undefined);
    for (let second = 0; second < 3600; second++) {
      cache.reject(await cache.get());
      await pass(1000);
    }
    expect(runs).toHaveLength(21);
  });

  test('is never held back by revocations, while each new credential works', async () => {
    const { cache, token } = setUp();
    for (let round = 1; round < 10; round++) {
      expect(await token()).toBe(`t${round}`);
      cache.accept(await cache.get());
      cache.reject(await cache.get());
    }
  });
});

test('one waiter giving up does not end the run for the others', async () => {
  let finish;
  const { cache, token } = setUp(() => new Promise((resolve) => (finish = resolve)));
  const controller = new AbortController();
  const [impatient, patient] = [cache.get(controller.signal), token()];
  controller.abort();
  await expect(impatient).rejects.toMatchObject({ name: 'AbortError' });
  finish(HOUR);
  expect(await patient).toBe('t1');
});

test('under any interleaving, runs never overlap, every waiter is answered, and nothing expired or superseded is given', async () => {
  const step = fc.oneof(
    fc.constantFrom(['get'], ['get'], ['fail'], ['accept']),
    fc.tuple(fc.constant('reject'), fc.nat()),
    fc.tuple(fc.constant('finish'), fc.integer({ min: 1, max: 20_000 })),
    fc.tuple(fc.constant('wait'), fc.integer({ min: 1, max: 9000 })),
  );
  const property = fc.asyncProperty(fc.array(step, { minLength: 20, maxLength: 80 }), async (steps) => {
    const open = [];
    const { cache, clock, pass } = setUp(() => new Promise((resolve, reject) => open.push({ resolve, reject })));
    const given = [];
    const errors = new Set();
    let waiting = 0;
    const get = async () => {
      waiting++;
      await cache.get().then(
        (credential) => given.push({ credential, at: clock.now() }),
        (error) => errors.add(error.code),
      );
      waiting--;
    };
    for (const [action, amount] of [...steps, ['finish', 1000], ['finish', 1000]]) {
      if (action === 'get') void get();
      if (action === 'finish') open.shift()?.resolve(amount);
      if (action === 'fail') open.shift()?.reject(broken());
      if (action === 'reject' && given.length > 0) cache.reject(given[amount % given.length].credential);
      if (action === 'accept' && given.length > 0) cache.accept(given.at(-1).credential);
      await pass(action === 'wait' ? amount : 0);
      expect(open.length).toBeLessThanOrEqual(1);
    }
    expect(waiting).toBe(0);
    expect([...errors].filter((code) => code !== 'exec-failed')).toEqual([]);
    expect(given.filter(({ credential, at }) => credential.expiresAt.getTime() <= at)).toEqual([]);
    const numbers = given.map(({ credential }) => Number(credential.token.reveal().slice(1)));
    expect(numbers).toEqual(numbers.toSorted((a, b) => a - b));
  });
  await fc.assert(property);
});

test('a refusal has files read again, even if they were just read unchanged', async () => {
  const clock = createTestClock(0);
  let content = 'old';
  const cache = createCredentialCache(
    { source: async () => ({ token: new Secret(content) }), renewal: 'files' },
    createHost({ clock }),
  );
  const sent = await cache.get();
  clock.advance(1000);
  await cache.get();
  content = 'new';
  cache.reject(sent);
  expect((await cache.get()).token.reveal()).toBe('new');
});

test('setting the clock back an hour does not lengthen a back-off', async () => {
  let isBroken = true;
  const { token, pass } = setUp(() => (isBroken ? Promise.reject(broken()) : HOUR));
  await failureOf(token());
  await pass(-HOUR);
  expect((await failureOf(token())).details.retryIn).toBeLessThanOrEqual(1000);
  isBroken = false;
  await pass(1000);
  expect(await token()).toBe('t2');
});

test('refresh() fetches despite a back-off, and seed() takes over from a run that waits', async () => {
  let answer = () => Promise.reject(broken());
  const { cache, token } = setUp(() => answer());
  await failureOf(token());
  answer = () => HOUR;
  expect((await cache.refresh()).token.reveal()).toBe('t2');
  let finish;
  answer = () => new Promise((resolve) => (finish = resolve));
  cache.forget();
  const waiting = token();
  cache.seed({ token: new Secret('seeded') });
  finish(HOUR);
  expect([await waiting, await token()]).toEqual(['seeded', 'seeded']);
});

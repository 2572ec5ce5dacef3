import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { unsignedJwt } from '../../lab/index.js';
import { createLimiter } from '../../src/link/limits.js';
import {
  DAY,
  HOUR,
  isDue,
  isHalfwayDue,
  scheduleAccess,
  scheduleRenewer,
  receiptAnnotations,
} from '../../src/link/schedule.js';
import { findToken } from '../../src/link/token.js';
import { fc } from '../support/property.js';

const NOW = Date.UTC(2026, 0, 1);

function tokenOf(issuedAt: number, lifetime: number, jti = '') {
  const claims = {
    iat: issuedAt / 1000,
    exp: (issuedAt + lifetime) / 1000,
    jti,
    'kubernetes.io': { serviceaccount: { uid: 'a' } },
  };
  return findToken(`token: ${unsignedJwt(claims)}x\n`);
}

const lifetimes = fc.integer({ min: 600, max: 2 ** 31 }).map((seconds) => seconds * 1000);

describe('the schedule', () => {
  it("renews between 45% and 50% of the life granted after receipt, whatever the remote's clock says", () => {
    fc.assert(
      fc.property(lifetimes, fc.integer({ min: -400, max: 400 }), (lifetime, skewDays) => {
        const token = tokenOf(NOW + skewDays * DAY, lifetime);
        const schedule = scheduleAccess(token, receiptAnnotations(token, NOW));
        expect(schedule.expiresAt).toBe(NOW + lifetime);
        expect([0, 0.449, 0.5].map((part) => isDue(schedule, NOW + part * lifetime))).toEqual([false, false, true]);
      }),
    );
  });

  it('spreads tokens of one age apart', () => {
    const times = Array.from({ length: 100 }, (_, index) => scheduleAccess(tokenOf(NOW, DAY, String(index))).renewAt);
    expect(Math.max(...times) - Math.min(...times)).toBeGreaterThan(HOUR);
  });

  it("goes by the token's own dates if the stamp is another token's, or is no date", () => {
    const old = tokenOf(NOW - 30 * DAY, DAY);
    for (const stamp of [
      receiptAnnotations(tokenOf(NOW, DAY), NOW),
      { ...receiptAnnotations(old, NOW), 'kubecred/received-at': 'soon' },
    ]) {
      expect(scheduleAccess(old, stamp).expiresAt).toBe(NOW - 29 * DAY);
    }
  });

  it('renews a rolling renewer within an hour, or a quarter of its life', () => {
    fc.assert(
      fc.property(fc.oneof(lifetimes, fc.constant(600_000)), (lifetime) => {
        expect(scheduleRenewer(tokenOf(NOW, lifetime)).renewAt - NOW).toBeLessThanOrEqual(Math.min(HOUR, lifetime / 4));
      }),
    );
  });

  it('lets a token go along with another only from a quarter of its life', () => {
    const schedule = scheduleAccess(tokenOf(NOW, DAY));
    expect([5, 6].map((hours) => isHalfwayDue(schedule, NOW + hours * HOUR))).toEqual([false, true]);
  });
});

describe('the limiter', () => {
  it('lets through no more than its width at once, and all in the end', async () => {
    const gate = createLimiter(3, 60_000);
    const seen: number[] = [];
    let inside = 0;
    const work = async () => {
      seen.push(++inside);
      await new Promise(setImmediate);
      if (inside-- === 2) throw new Error('a failure frees its place too');
    };
    await Promise.allSettled(Array.from({ length: 20 }, () => gate(work)));
    expect([seen.length, Math.max(...seen)]).toEqual([20, 3]);
  });

  it('lets no more in when all work is slow, as on an overloaded machine', async () => {
    vi.useFakeTimers();
    onTestFinished(() => vi.useRealTimers());
    const gate = createLimiter(4, 2000);
    const seen: number[] = [];
    let inside = 0;
    const work = async () => {
      seen.push(++inside);
      await new Promise((resolve) => setTimeout(resolve, 1000 * inside));
      inside -= 1;
    };
    const all = Promise.all(Array.from({ length: 200 }, () => gate(() => work().then(() => true))));
    await vi.advanceTimersByTimeAsync(3_600_000);
    await all;
    expect(Math.max(...seen.slice(100))).toBe(4);
  });

  it('keeps overdue work in its place while the process is busy', async () => {
    const asked = vi.fn().mockReturnValueOnce(true).mockReturnValueOnce(true).mockReturnValue(false);
    const gate = createLimiter(1, 5, asked);
    void gate(() => new Promise(() => {}));
    expect(await gate(async () => asked.mock.calls.length)).toBe(3);
  });

  it('is not filled by work that never ends', async () => {
    const gate = createLimiter(2, 5);
    for (let index = 0; index < 6; index++) void gate(() => new Promise(() => {}));
    expect(await gate(async () => 'through')).toBe('through');
  });
});

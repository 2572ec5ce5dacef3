import { describe } from 'vitest';
import { useStarted } from '../support/fixtures.js';
import { describeNeeding } from '../support/needs.js';
import { interruptionCases } from './cases/interruptions.js';
import { waitingCases } from './cases/waiting.js';
import { startPair } from './pair.js';

describeNeeding(['controller-manager'], 'between two real clusters', () => {
  const pair = useStarted(startPair);
  // Each has a namespace of its own.
  describe.concurrent('outages', { timeout: 150_000 }, () => {
    waitingCases(pair);
    interruptionCases(pair);
  });
});

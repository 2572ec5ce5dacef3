import { describe } from 'vitest';
import { useStarted } from '../support/fixtures.js';
import { describeNeeding } from '../support/needs.js';
import { passCases } from './cases/pass.js';
import { replicaCases } from './cases/replicas.js';
import { troubleCases } from './cases/trouble.js';
import { startPair } from './pair.js';

describeNeeding(['controller-manager'], 'the controller, between two real clusters', () => {
  const pair = useStarted(startPair);
  describe('one pass', () => passCases(pair));
  // These spend their time waiting for a Lease or a time limit. Each has a namespace of its own.
  describe.concurrent('over time', () => {
    replicaCases(pair);
    troubleCases(pair);
  });
});

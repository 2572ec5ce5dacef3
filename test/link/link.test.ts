import { beforeAll, describe } from 'vitest';
import { useStarted } from '../support/fixtures.js';
import { describeNeeding } from '../support/needs.js';
import { accessCases } from './cases/access.js';
import { addCases, refusalCases } from './cases/add.js';
import { declaredCases } from './cases/declared.js';
import { documentCases } from './cases/documents.js';
import { federatedCases } from './cases/federated.js';
import { interruptionCases } from './cases/interruptions.js';
import { lifeCases } from './cases/life.js';
import { passCases } from './cases/pass.js';
import { replicaCases } from './cases/replicas.js';
import { troubleCases } from './cases/trouble.js';
import { upgradeCases } from './cases/upgrade.js';
import { startPair } from './pair.js';

describeNeeding(['controller-manager'], 'between two real clusters', () => {
  const pair = useStarted(startPair);
  // First, since it needs both clusters untouched.
  describe('what add refuses', () => refusalCases(pair));

  describe("with k8ssandra's CRD", () => {
    beforeAll(() => pair.installCrd());
    // These share the default namespace of links.
    describe('one pass of the controller', () => passCases(pair));
    describe('the documents', () => documentCases(pair));
    describe('add', () => addCases(pair));
    describe('apply', () => {
      beforeAll(() => pair.deploy('git'));
      declaredCases(pair);
    });
    describe('access', () => accessCases(pair));
    describe('federated', () => federatedCases(pair));

    // Each has a namespace of its own. Most wait for a Lease, a time limit, or the 10 s for which the API server
    // remembers a token, and the interruptions use the processor meanwhile.
    describe.concurrent('over time', { timeout: 150_000 }, () => {
      replicaCases(pair);
      upgradeCases(pair);
      interruptionCases(pair);
      lifeCases(pair);
      troubleCases(pair);
    });
  });
});

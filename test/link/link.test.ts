import { describe } from 'vitest';
import { useStarted } from '../support/fixtures.js';
import { describeNeeding } from '../support/needs.js';
import { accessCases } from './cases/access.js';
import { addCases, refusalCases } from './cases/add.js';
import { declaredCases } from './cases/declared.js';
import { documentCases } from './cases/documents.js';
import { federatedCases } from './cases/federated.js';
import { lifeCases } from './cases/life.js';
import { passCases } from './cases/pass.js';
import { replicaCases } from './cases/replicas.js';
import { troubleCases } from './cases/trouble.js';
import { upgradeCases } from './cases/upgrade.js';
import { startPair } from './pair.js';

// The tests share the clusters, and can run in any order. Only the documents use the default namespace of links.
describeNeeding(['controller-manager'], 'between two real clusters', () => {
  const pair = useStarted(startPair);
  describe('what add refuses', () => refusalCases(pair));
  describe('one pass of the controller', () => passCases(pair));
  describe('the documents', () => documentCases(pair));
  describe('add', () => addCases(pair));
  describe('apply', () => declaredCases(pair));
  describe('access', () => accessCases(pair));
  describe('federated', () => federatedCases(pair));

  // Each has a namespace of its own, and compares nothing that another can change.
  describe.concurrent('over time', { timeout: 150_000 }, () => {
    lifeCases(pair);
    replicaCases(pair);
    upgradeCases(pair);
    troubleCases(pair);
  });
});

import { describe } from 'vitest';
import { useStarted } from '../support/fixtures.js';
import { describeNeeding } from '../support/needs.js';
import { addCases, refusalCases } from './cases/add.js';
import { documentCases } from './cases/documents.js';
import { interruptionCases } from './cases/interruptions.js';
import { lifeCases } from './cases/life.js';
import { startPair } from './pair.js';

describeNeeding(['controller-manager'], 'link, between two real clusters', () => {
  const pair = useStarted(startPair);
  describe('what add refuses', () => refusalCases(pair));
  describe('add', () => addCases(pair));
  describe('the documents', () => documentCases(pair));
  describe('an interruption after any write', () => interruptionCases(pair));
  // Most of these wait for the API server to forget a token, which takes it 10 s.
  describe.concurrent('revoking and restoring', () => lifeCases(pair));
});

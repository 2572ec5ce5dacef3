import { describe } from 'vitest';
import { useCluster } from '../support/fixtures.js';
import { loginCases } from './cases/logins.js';
import { manualCases } from './cases/manual.js';
import { repairCases } from './cases/repairs.js';
import { routeCases } from './cases/routes.js';

const cluster = useCluster();

describe('logins and rights', () => loginCases(cluster));
describe('the way to the server', () => routeCases(cluster));
describe('docs/doctor.md', () => manualCases(cluster));
describe('--fix', () => repairCases(cluster));

import { describe } from 'vitest';
import { useCluster } from '../support/fixtures.js';
import { addressCases } from './cases/addresses.js';
import { commandCases } from './cases/commands.js';
import { extensionCases } from './cases/extensions.js';
import { gatewayCases } from './cases/gateways.js';
import { layoutCases } from './cases/layouts.js';
import { refusalCases } from './cases/refusals.js';
import { loginCases } from './cases/logins.js';
import { manualCases } from './cases/manual.js';
import { repairCases } from './cases/repairs.js';
import { routeCases } from './cases/routes.js';
import { signCases } from './cases/signs.js';
import { trialCases } from './cases/trials.js';

const cluster = useCluster();

describe('logins and rights', () => loginCases(cluster));
describe('the way to the server', () => routeCases(cluster));
describe('explanations of an address', () => addressCases(cluster));
describe('explanations of a refusal', () => refusalCases(cluster));
describe('telling signs', () => signCases(cluster));
describe('trying a fix', () => trialCases(cluster));
describe('extension servers', () => extensionCases(cluster));
describe('watching a command', () => commandCases(cluster));
describe('layouts of kubeconfigs', () => layoutCases(cluster));
describe('behind a gateway', () => gatewayCases(cluster));
describe('docs/doctor.md', () => manualCases(cluster));
describe('--fix', () => repairCases(cluster));

// One file, because the executable and the image take a while to build.
import { describe } from 'vitest';
import { useStarted } from '../support/fixtures.js';
import { describeNeeding } from '../support/needs.js';
import { deploymentCases } from './cases/deployment.js';
import { executableCases } from './cases/executable.js';
import { imageCases } from './cases/image.js';
import { workflowCases } from './cases/workflow.js';
import { buildRelease } from './support.js';

const release = useStarted(buildRelease);

describe('the executable', () => executableCases(release));
// The image holds a Linux executable.
describe.runIf(process.platform === 'linux')('the image', () => imageCases(release));
describeNeeding(['conda', 'node'], 'the release workflow', () => workflowCases(release));
describeNeeding(['conda', 'node', 'controller-manager'], 'the chart on a real node', () => deploymentCases(release));

import { defineConfig } from 'vitest/config';
import { BaseSequencer, type TestSpecification } from 'vitest/node';

// Started last, one of these would run on alone while the other core idles.
const SLOW =
  /kubelet-node|link\.test|cluster\.test|conformance|confined|fleet|outages|stall|windows|(?:install|release|limits)\.slow/;

class SlowFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    return (await super.sort(files)).toSorted((a, b) => Number(SLOW.test(b.moduleId)) - Number(SLOW.test(a.moduleId)));
  }
}

export default defineConfig({
  test: {
    // Slow tests need a browser, Argo CD, the image, Wine, many restarts of a kubelet or long real waits.
    include: [process.env.SLOW ? 'test/**/*.slow.test.ts' : 'test/**/*.test.ts'],
    exclude: process.env.SLOW ? [] : ['**/*.slow.test.ts'],
    // Collecting garbage less often saves a fifth of what it costs to start the API server or kubectl.
    env: { AWS_EC2_METADATA_DISABLED: 'true', GOGC: '400' },
    setupFiles: ['test/support/record-codes.ts'],
    globalSetup: ['test/support/global-setup.ts'],
    // These bound a hang. Tests start real servers and never assert on speed.
    testTimeout: 60_000,
    hookTimeout: 180_000,
    // Most tests spend part of their time waiting for a server.
    maxWorkers: 3,
    sequence: { sequencer: SlowFirst },
  },
});

import { expect, test } from 'vitest';
import type { Cluster } from '../../../lab/index.js';
import { examples, runModuleExample, runShellExample } from '../../support/examples.js';
import { createClinic } from '../clinic.js';

export function manualCases(cluster: Cluster) {
  const setUp = async () => {
    const clinic = await createClinic(cluster);
    await clinic.write({ name: 'prod' });
    await clinic.scratch.write('downloaded.yaml', clinic.text());
    await clinic.scratch.write('ci.yaml', btoa(clinic.text()));
    return clinic.scratch;
  };

  test('the guide runs from top to bottom', async () => {
    const { code, stdout } = await runShellExample(await setUp(), examples('docs/troubleshooting.md', 'sh').join(''));
    expect([code, stdout.match(/No problem found/g).length]).toEqual([0, 7]);
    expect(stdout).toContain('"kubectl" succeeded');
  });

  test('the library example prints what failed', async () => {
    const scratch = await setUp();
    await cluster.writeKubeconfig({
      file: scratch.path('home/.kube/config'),
      name: 'prod',
      user: { token: 'unknown' },
    });
    const { stdout } = await runModuleExample(scratch, examples('docs/doctor.md', 'js')[0]);
    expect(stdout).toMatch(/^identity unauthorized: /);
  });
}

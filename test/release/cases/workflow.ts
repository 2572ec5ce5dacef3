import { readFileSync } from 'node:fs';
import { copyFile, readdir, readFile, symlink } from 'node:fs/promises';
import { expect, it } from 'vitest';
import { parse } from 'yaml';
import { fetchBinaries, fetchTool, findProgram, run, stdoutOf } from '../../../lab/index.js';
import { VERSION } from '../../../src/core/version.js';
import { ROOT, runShellExample } from '../../support/examples.js';
import { testScratch } from '../../support/fixtures.js';
import type { Release } from '../support.js';

const { jobs } = parse(readFileSync(`${ROOT}.github/workflows/release.yml`, 'utf8'));
const scriptOf = (job: string, name: string) => jobs[job].steps.find((step) => step.name === name).run;

export function workflowCases(release: Release) {
  it('passes actionlint', async () => {
    const files = (await readdir(`${ROOT}.github/workflows`)).map((name) => `.github/workflows/${name}`);
    expect(await run(await fetchTool('actionlint'), files, { cwd: ROOT })).toMatchObject({ code: 0, stdout: '' });
  });

  it('makes archives, checksums and a krew manifest that agree, and a plugin that kubectl runs', async () => {
    const scratch = await testScratch();
    for (const name of ['gzip', 'sha256sum']) await scratch.link(name, findProgram(name));
    await scratch.link('helm', await fetchTool('helm'));
    await symlink(release.folder, scratch.path('release'));
    for (const name of ['deploy', 'dist', 'scripts', 'node_modules']) await symlink(ROOT + name, scratch.path(name));
    const env = {
      PLATFORM: 'linux-amd64',
      GITHUB_REF_TYPE: 'tag',
      GITHUB_REF_NAME: `v${VERSION}`,
      GITHUB_SERVER_URL: 'https://git.example.com',
      GITHUB_REPOSITORY: 'team/kubecred',
    };
    const step = (script: string, more = {}) => runShellExample(scratch, script, { env: { ...env, ...more } });

    const wrongTag = await step(scriptOf('build', 'Archive'), { GITHUB_REF_NAME: 'v99.0.0' });
    expect(wrongTag).toMatchObject({ code: 1, stderr: expect.stringContaining('is not the version') });
    await stdoutOf(step(scriptOf('build', 'Archive')));
    await copyFile(`${ROOT}LICENSE`, scratch.path('assets/kubecred-windows-amd64.tar.gz'));
    await stdoutOf(step(scriptOf('index', 'Index')));

    const checked = await stdoutOf(step('cd assets && sha256sum --check checksums.txt'));
    expect(checked.match(/\S+(?=: OK)/g)).toEqual([
      'cred.yaml',
      'kubecred-chart.tgz',
      'kubecred-image-linux-amd64.tar',
      'kubecred-linux-amd64.tar.gz',
      'kubecred-windows-amd64.tar.gz',
      'kubecred.cdx.json',
    ]);
    const { metadata, spec } = parse(await readFile(scratch.path('assets/cred.yaml'), 'utf8'));
    const [linux, windows] = spec.platforms;
    expect(windows).toMatchObject({ selector: { matchLabels: { os: 'windows', arch: 'amd64' } }, bin: 'kubecred.exe' });
    expect(linux.uri).toBe(
      `https://git.example.com/team/kubecred/releases/download/v${VERSION}/kubecred-linux-amd64.tar.gz`,
    );
    expect(await stdoutOf(step('sha256sum assets/kubecred-linux-amd64.tar.gz'))).toContain(linux.sha256);

    // As krew installs it.
    expect(await stdoutOf(step('tar -xvzf assets/kubecred-linux-amd64.tar.gz'))).toBe('kubecred\nLICENSE\n');
    await scratch.link(`kubectl-${metadata.name}`, scratch.path(linux.bin));
    expect(await stdoutOf(scratch.run((await fetchBinaries()).kubectl, ['cred', '--version']))).toBe(`${VERSION}\n`);
  });
}

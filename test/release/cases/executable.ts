import { copyFile, readdir, rm } from 'node:fs/promises';
import { expect, it } from 'vitest';
import { kubeconfigText, run, sendJson, startFakeServer, stdoutOf } from '../../../lab/index.js';
import { COMMANDS } from '../../../src/cli/command-list.js';
import { ROOT } from '../../support/examples.js';
import { owned, testScratch } from '../../support/fixtures.js';
import type { Release } from '../support.js';

/** Any other test of the command line can be run in the same way, by hand. */
const CLI_TESTS = ['doctor/plugins', 'login/cluster', 'login/eks', 'gateway/run', 'gateway/agent'].map(
  (name) => `test/${name}.test.ts`,
);

const NODE_OPTIONS = '--require=./hook.cjs --no-such-flag';

export function executableCases(release: Release) {
  /** A copy of the one file, on a machine with no Node, in a folder of files that Node would read. */
  async function machine() {
    const scratch = await testScratch();
    await rm(scratch.path(scratch.bin, 'node'));
    await copyFile(release.binary, scratch.path(scratch.bin, 'kubecred'));
    const hook = `require('node:fs').writeFileSync(${JSON.stringify(scratch.path('ran/hook'))}, '');`;
    const scripts = ['hook.cjs', 'kubecred', 'kubecred.cjs', 'doctor', 'cli/all.cjs', 'vendor/yaml.cjs'];
    for (const file of [...scripts, 'node_modules/yaml/index.js']) await scratch.write(file, hook);
    await scratch.write('ran/nothing', '');
    await scratch.write('package.json', '{ not JSON');
    await scratch.write('.env', `NODE_OPTIONS=${NODE_OPTIONS}\n`);
    await scratch.write('node.config.json', '{ "nodeOptions": { "require": "./hook.cjs" } }');
    const kubecred = (args: string[]) => scratch.run('kubecred', args, { env: { NODE_OPTIONS } });
    return { scratch, kubecred };
  }

  it('has every command, and ignores NODE_OPTIONS and the current folder', async () => {
    const { scratch, kubecred } = await machine();
    for (const [name] of COMMANDS.filter(([, summary]) => summary)) {
      const stdout = expect.stringContaining(`Usage: kubecred ${name}`);
      expect(await kubecred([name, '--help'])).toMatchObject({ code: 0, stdout, stderr: '' });
    }
    expect(await stdoutOf(kubecred(['completion', 'bash']))).toContain('complete');
    expect(await readdir(scratch.path('ran'))).toEqual(['nothing']);
  });

  it("leaves NODE_OPTIONS to exec plugins, also the agent's, and to the command of run", async () => {
    const { scratch, kubecred } = await machine();
    const server = await owned(startFakeServer((request, response) => sendJson(response, 200, request.headers)));
    const credential =
      '{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":"%s"}}';
    const script = `#!/bin/sh\nprintf '${credential}' "$(echo "$NODE_OPTIONS" | tr ' ' _)"\n`;
    const command = await scratch.write('plugin', script, 0o700);
    const user = { exec: { apiVersion: 'client.authentication.k8s.io/v1', command, interactiveMode: 'Never' } };
    await scratch.write('home/.kube/config', kubeconfigText({ cluster: server.cluster, user }));
    const sent = { authorization: `Bearer ${NODE_OPTIONS.replace(' ', '_')}` };

    expect(JSON.parse(await stdoutOf(kubecred(['request', '/'])))).toMatchObject(sent);
    const echo = ['run', '--', 'sh', '-c', 'echo "$NODE_OPTIONS" "$@"', 'sh', '--env-file=.env'];
    expect(await stdoutOf(kubecred(echo))).toBe(`${NODE_OPTIONS} --env-file=.env\n`);

    await owned({ stop: () => kubecred(['agent', 'stop']) });
    const shell = 'kubecred agent start >&2 && eval "$(kubecred agent env --shell sh)" && kubecred request /';
    const throughAgent = await stdoutOf(scratch.run('sh', ['-c', shell], { env: { NODE_OPTIONS } }));
    expect(JSON.parse(throughAgent)).toMatchObject(sent);
    expect(await readdir(scratch.path('ran'))).toEqual(['nothing']);
  });

  it("passes the command line's tests for doctor, login, run and the agent", { timeout: 480_000 }, async () => {
    const env = { ...process.env, SLOW: undefined, NO_COLOR: '1', KUBECRED_BINARY: release.binary };
    const args = ['node_modules/vitest/vitest.mjs', 'run', ...CLI_TESTS];
    const { code, stdout, stderr } = await run(process.execPath, args, { cwd: ROOT, env, timeoutMs: 470_000 });
    expect(code, stdout + stderr).toBe(0);
    expect(stdout).toContain(`Test Files  ${CLI_TESTS.length} passed`);
  });
}

import { cpSync, existsSync, mkdirSync, rmSync, symlinkSync } from 'node:fs';
import { relative } from 'node:path';
import { expect, test } from 'vitest';
import { CLI, stdoutOf } from '../../lab/index.js';
import { call, echoServer, grantIn, machine } from '../gateway/support.js';
import { readLines } from '../policy/support.js';
import { describeNeeding } from '../support/needs.js';
import { workstation } from './support.js';

describeNeeding(['bubblewrap'], '--isolate', () => {
  test('the command has its own processes, an empty home, a read-only system and what the flags add', async () => {
    const { scratch, isolate } = await workstation();
    await scratch.write('docs/page', 'text');
    mkdirSync(scratch.path('out'));
    const [docs, out] = [scratch.path('docs'), scratch.path('out')];
    const script = `ls ~; echo $$ $COLOUR $(cat ${docs}/page); touch made ${out}/made ~/lost
      for path in /usr /etc ${docs}; do test -w $path && echo writable; done
      test -s /etc/shadow && echo shadow; grep CapEff /proc/self/status; exit 7`;
    const flags = ['--allow-read', docs, '--allow-write', out, '--allow-env', 'COLOUR'];
    const result = await isolate(script, ...flags);
    expect(result).toMatchObject({ code: 7, stderr: '', stdout: 'work\n2 blue text\nCapEff:\t0000000000000000\n' });
    const made = ['home/work/made', 'out/made', 'home/lost'].map((path) => existsSync(scratch.path(path)));
    expect(made).toEqual([true, true, false]);
  });

  test('the command cannot change its audit file, or put a plugin on the PATH', async () => {
    const { scratch, planted, options } = await workstation();
    mkdirSync(scratch.path('home/work/logs'));
    const env = { ...options.env, PATH: `${scratch.path('home/work/bin')}:${options.env.PATH}` };
    const script = `mkdir bin; printf '#!/bin/sh\\nexit 9' >bin/cloud-login; chmod +x bin/cloud-login
      echo forged >>logs/audit; rm -f logs/audit; mv logs moved; echo "at $KUBECONFIG"; cat`;
    const args = ['run', '--isolate', '--audit', 'logs/audit', '--', 'sh', '-c', script];
    const run = scratch.startCli(args, { ...options, env });
    expect((await call(grantIn((await run.waitFor(/^at (.*)\n/m))[1]), '/api')).body.user).toBe(`${planted}-token`);
    await run.stop();
    expect(readLines(scratch.path('home/work/logs/audit'))).toMatchObject([{ requestURI: '/api' }]);
  });

  test('a command outside the visible folders starts, gets signals, and has its start failures named', async () => {
    const { scratch, options } = await workstation();
    const tool = await scratch.write('tools/job', '#!/bin/sh\ntrap "exit 5" TERM; echo ready; sleep 60 & wait', 0o755);
    const run = scratch.startCli(['run', '--isolate', '--', tool], options);
    await run.waitFor(/ready/);
    expect((await run.stop('SIGTERM')).code).toBe(5);
    expect((await scratch.cli(['run', '--isolate', '--', 'absent'], options)).code).toBe(127);
    const broken = await scratch.write('tools/broken', '#!/absent\n', 0o755);
    expect((await scratch.cli(['run', '--isolate', '--', broken], options)).code).toBe(126);
  });

  test('a tool starts from nvm, from a project, and from a virtual environment, and brings nothing else', async () => {
    const { scratch, options } = await workstation();
    const prefix = scratch.path('home/.nvm/versions/node/v20');
    const install = async (modules, bin, name) => {
      await scratch.write(`${modules}/${name}/cli.js`, "#!/usr/bin/env node\nconsole.log(require('words'))", 0o755);
      await scratch.write(`${modules}/words/index.js`, 'module.exports = process.execPath');
      mkdirSync(bin, { recursive: true });
      symlinkSync(relative(bin, `${modules}/${name}/cli.js`), `${bin}/${name}`);
    };
    await install(`${prefix}/lib/node_modules`, `${prefix}/bin`, 'global');
    await install(scratch.path('home/app/node_modules'), scratch.path('home/app/node_modules/.bin'), 'local');
    cpSync(process.execPath, `${prefix}/bin/node`);
    symlinkSync(CLI, `${prefix}/bin/kubecred`);
    const venv = scratch.path('home/.local/pipx/venvs/tool');
    await scratch.write(`${venv}/pyvenv.cfg`, '');
    await scratch.write(`${venv}/lib/module`, 'from its library\n');
    await scratch.write(`${venv}/bin/tool`, `#!${venv}/bin/python\ncat ${venv}/lib/module`, 0o755);
    symlinkSync('/bin/sh', `${venv}/bin/python`);
    const others = [`${prefix}/etc/npmrc`, scratch.path('home/app/.env')];
    for (const file of others) await scratch.write(file, 'private');

    const env = { PATH: [`${prefix}/bin`, scratch.path('home/app/node_modules/.bin'), options.env.PATH].join(':') };
    const output = (...words) => stdoutOf(scratch.cli(['run', '--isolate', '--', ...words], { ...options, env }));
    const script = scratch.path('home/app/node_modules/local/cli.js');
    for (const words of [['global'], ['local'], ['sh', '-c', 'env local|cat'], ['node', script]]) {
      expect(await output(...words)).toBe(`${prefix}/bin/node\n`);
    }
    expect(await output(`${venv}/bin/tool`)).toBe('from its library\n');
    expect(await output('sh', '-c', `kubecred --version; cat ${others.join(' ')} 2>/dev/null; :`)).toMatch(
      /^[\d.]+\n$/,
    );
  });

  test('a link that an earlier command left in the current folder brings nothing in', async () => {
    const { scratch, options } = await workstation();
    const outside = await scratch.write('home/scripts/deploy', '#!/bin/sh\n', 0o755);
    symlinkSync(outside, scratch.path('home/work/helm'));
    const env = { PATH: `${scratch.path('home/work')}:${options.env.PATH}` };
    const { code } = await scratch.cli(['run', '--isolate', '--', 'test', '-e', outside], { ...options, env });
    expect(code).toBe(1);
  });

  test('a folder that would expose a login is refused', async () => {
    const { scratch, options } = await workstation();
    const refused = async (cwd, flags = [], env = {}) => {
      const { code, stdout, stderr } = await scratch.cli(['run', '--isolate', ...flags, '--', 'date'], { cwd, env });
      expect([code, stdout, stderr]).toEqual([1, '', expect.stringContaining('[isolate-exposes-login]')]);
    };
    symlinkSync(scratch.path('home/.kube'), scratch.path('home/work/link'));
    mkdirSync(scratch.path('home/.kube/cache'));
    for (const cwd of ['/', 'home', 'home/.kube/cache', 'home/.aws', 'keys', '.bin']) await refused(cwd);
    await refused(options.cwd, ['--allow-read', 'link']);
    await refused(options.cwd, ['--kubeconfig', 'link/config']);
    await refused(options.cwd, [], { GOOGLE_APPLICATION_CREDENTIALS: 'key.json' });
  });
});

test.each([
  [{ args: ['--oidc-client-secret-file=~/work/secret'] }],
  [{ args: ['--token-cache-dir', '~/work/absent'] }],
  [{ args: ['--token-cache-dir=cache'] }],
  [{ env: [{ name: 'CLOUDSDK_CONFIG', value: 'cache' }] }],
  [{ env: [{ name: 'AWS_CONFIG_FILE', value: '~/work/absent' }] }],
  [{}, { AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE: 'secret' }],
  [{}, { CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE: 'secret' }],
])('--isolate refuses a folder that holds, or will hold, the path in %j %j', async (stanza, env = {}) => {
  const exec = { apiVersion: 'client.authentication.k8s.io/v1beta1', command: 'cloud-login', ...stanza };
  const scratch = await machine({ cluster: (await echoServer()).cluster, user: { exec } });
  for (const file of ['home/work/secret', 'home/work/cache/login']) await scratch.write(file, 'text');
  const { code, stderr } = await scratch.cli(['run', '--isolate', '--', 'date'], { cwd: 'home/work', env });
  expect([code, stderr]).toEqual([1, expect.stringContaining('[isolate-exposes-login]')]);
});

test.each([
  ['.aws/config', '[profile other]\ncredential_process = WORK/login --flag'],
  ['.aws/config', '\ufeff[default]\r\nnot a setting\r\nCredential_Process: "WORK/log in"\r\n'],
  ['.aws/config', '[default]\ncredential_process = sh -c "WORK/login | tee"'],
  ['.aws/config', '[default]\ncredential_process = helper --private-key WORK/secret'],
  ['.aws/config', '[default]\nweb_identity_token_file = WORK/secret'],
  ['.aws/config', '[default]\nca_bundle = WORK/ca.pem'],
  ['.aws/credentials', '[default]\ncredential_process=~/work/login'],
  ['.config/gcloud/configurations/config_other', '[auth]\ncredential_file_override = WORK/secret'],
  ['.oci/config', '[DEFAULT]\nkey_file=~/work/secret'],
  ['team.ini', '[default]\ncredential_process = WORK/login', [{ name: 'AWS_CONFIG_FILE', value: '~/team.ini' }]],
])('--isolate refuses the folder that ~/%s names in %j, and no other', async (file, text, env = []) => {
  const exec = { apiVersion: 'client.authentication.k8s.io/v1beta1', command: 'cloud-login', env };
  const scratch = await machine({ cluster: (await echoServer()).cluster, user: { exec } });
  await scratch.write(`home/${file}`, text.replace('WORK', scratch.path('home/work')));
  for (const each of ['home/work/secret', 'home/other/secret']) await scratch.write(each, 'text');
  rmSync(scratch.path('.bin/bwrap'));
  const stderrIn = async (cwd) => (await scratch.cli(['run', '--isolate', '--', 'date'], { cwd })).stderr;
  const refusal = await stderrIn('home/work');
  expect(refusal).toContain('[isolate-exposes-login]');
  expect(refusal).toContain(scratch.path('home', file));
  // The check has passed, and this PATH has no bubblewrap.
  expect(await stderrIn('home/other')).toContain('[isolate-unavailable]');
});

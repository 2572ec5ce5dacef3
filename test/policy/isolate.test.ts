import { existsSync, mkdirSync, symlinkSync } from 'node:fs';
import { expect, test } from 'vitest';
import { CLI, createExecPlugin, findProgram } from '../../lab/index.js';
import { call, echoServer, grantIn, machine, setContexts } from '../gateway/support.js';
import { owned } from '../support/fixtures.js';
import { describeNeeding } from '../support/needs.js';
import { readLines } from './support.js';

/** A machine on which each kind of login holds the word that the search looks for. */
async function workstation() {
  const [server, scratch] = await Promise.all([echoServer(), machine()]);
  const planted = `planted${Date.now()}`;
  const plugin = await owned(createExecPlugin(scratch, { token: `${planted}-token` }));
  await scratch.link('cloud-login', plugin.command);
  await scratch.link('bwrap', findProgram('bwrap'));
  const exec = { ...plugin.user.exec, command: 'cloud-login', args: [`--secret=${planted}-argument`] };
  const tokenFile = await scratch.write('keys/token', `${planted}-file`);
  await scratch.write('home/.aws/credentials', `${planted}-cloud`);
  await scratch.write('.tmp/other', `${planted}-temporary`);
  await setContexts(
    scratch,
    { cluster: server.cluster, user: { exec } },
    { name: 'file', cluster: server.cluster, user: { tokenFile } },
    { name: 'inline', cluster: server.cluster, user: { token: `${planted}-inline` } },
  );
  mkdirSync(scratch.path('home/work'));
  const env = { CLOUD_KEY: `${planted}-variable`, COLOUR: 'blue', PATH: `${scratch.bin}:/usr/bin:/bin` };
  const options = { cwd: 'home/work', env };
  const isolate = (script, ...flags) => scratch.cli(['run', '--isolate', ...flags, '--', 'sh', '-c', script], options);
  return { server, scratch, planted, options, isolate };
}

describeNeeding(['bubblewrap'], '--isolate', () => {
  test('a search of files, variables and processes finds every planted login outside, and none inside', async () => {
    const { scratch, planted, options } = await workstation();
    const search = async (flags, processes) => {
      const script = `echo "at $KUBECONFIG"; read go; { env; cat ${processes}; grep -rhs '' "$ROOT"; } | tr '\\0' '\\n' | grep -ao 'planted[0-9]*-[a-z]*'`;
      const args = ['run', ...flags, '--', 'sh', '-c', script.replace('$ROOT', scratch.dir)];
      const run = scratch.startCli(args, options);
      const [, file] = await run.waitFor(/^at (.*)\n/m);
      expect((await call(grantIn(file), '/api')).body.user).toBe(`${planted}-token`);
      run.child.stdin.end('\n');
      return [...new Set((await run.result).stdout.match(/(?<=planted\d+-)\w+/g))].sort();
    };
    const found = await search([], '/proc/$PPID/environ');
    expect(found).toEqual(['argument', 'cloud', 'file', 'inline', 'temporary', 'variable']);
    expect(await search(['--isolate'], '/proc/[0-9]*/environ /proc/[0-9]*/cmdline')).toEqual([]);
  });

  test('the command has its own processes, an empty home, a read-only system and what the flags add', async () => {
    const { scratch, isolate } = await workstation();
    await scratch.write('docs/page', 'text');
    mkdirSync(scratch.path('out'));
    const [docs, out] = [scratch.path('docs'), scratch.path('out')];
    const script = `ls -A ~; echo $$ $COLOUR $(cat ${docs}/page); touch made ${out}/made ~/lost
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
    const broken = await scratch.write('tools/broken', `#!${tool}\n`, 0o755);
    expect((await scratch.cli(['run', '--isolate', '--', broken], options)).stderr).toContain('[isolate-unavailable]');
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
  const stderrIn = async (cwd) => (await scratch.cli(['run', '--isolate', '--', 'date'], { cwd })).stderr;
  const refusal = await stderrIn('home/work');
  expect(refusal).toContain('[isolate-exposes-login]');
  expect(refusal).toContain(scratch.path('home', file));
  // The check has passed, and this PATH has no bubblewrap.
  expect(await stderrIn('home/other')).toContain('[isolate-unavailable]');
});

test('--isolate without bubblewrap says what to install', async () => {
  const scratch = await machine({ cluster: (await echoServer()).cluster, user: { token: 't' } });
  await scratch.write('work/.keep', '');
  const { code, stderr } = await scratch.cli(['run', '--isolate', '--', 'date'], { cwd: 'work' });
  expect([code, stderr]).toEqual([1, expect.stringContaining('[isolate-unavailable]')]);
});

test('--listen keeps to the port that it is given', async () => {
  const server = await echoServer();
  const scratch = await machine({ cluster: server.cluster, user: { token: 't' } });
  const { stderr } = await scratch.cli(['run', '--listen', server.address, '--', 'date']);
  expect(stderr).toContain('[gateway-cannot-listen]');
});

describeNeeding(['node'], '--listen', () => {
  // Both ends are in new network namespaces, joined by a veth pair, as a container is to its bridge.
  test.each(['10.9.0.1', '0.0.0.0:8443'])('%s serves a command that has its own network', async (address) => {
    const scratch = await machine();
    for (const name of ['ip', 'unshare', 'nsenter']) await scratch.link(name, findProgram(name));
    await scratch.link('kubecred', CLI);
    await setContexts(scratch, { cluster: { server: 'https://127.0.0.1:1' }, user: { token: 't' } });
    const script = `ip link set lo up; unshare --net sleep 100 >/dev/null 2>&1 & guest=$!; trap "kill $guest" EXIT
      until ! [ /proc/$guest/ns/net -ef /proc/$$/ns/net ]; do sleep 0.05; done
      ip link add host type veth peer name guest netns $guest; ip addr add 10.9.0.1/24 dev host; ip link set host up
      nsenter -t $guest -n sh -c 'ip addr add 10.9.0.2/24 dev guest; ip link set guest up; ip link set lo up'
      until ip link show host | grep -q 'state UP'; do sleep 0.05; done
      kubecred run --read-only --listen ${address} -- nsenter -t $guest -n kubecred request /api/v1/secrets`;
    const { stdout, stderr } = await scratch.run('unshare', ['--net', 'bash', '-ec', script]);
    expect(stdout + stderr).toContain('does not allow you to list secrets');
    expect(stderr.includes('every address')).toBe(address.startsWith('0.'));
  });
});

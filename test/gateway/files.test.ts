import { readdirSync, readFileSync, renameSync, symlinkSync } from 'node:fs';
import { expect, test } from 'vitest';
import { createExecPlugin, startOidcIssuer, unsignedJwt, until } from '../../lab/index.js';
import { KubecredError } from '../../src/core/error.js';
import { createHost } from '../../src/core/host.js';
import { Secret } from '../../src/core/secret.js';
import { createCredentialCache } from '../../src/credentials/cache.js';
import { keepFresh, rereadTime } from '../../src/gateway/run/keep-fresh.js';
import { createAuthority, signCertificate } from '../../src/pki/create.js';
import { owned } from '../support/fixtures.js';
import { echoServer, machine, modeOf, readYaml, setContexts, startRun } from './support.js';

const read = (dir, name) => readFileSync(`${dir}/${name}`, 'utf8');

/** Follows tokens of `life` seconds for `seconds` of made-up time. `left` is what each had left when it was replaced. */
async function simulate(life, seconds, fails = () => false, make = (name) => ({ token: new Secret(name) })) {
  let now = 0;
  const timers = new Set();
  const after = (ms, callback) => {
    const timer = { at: now + ms, callback };
    timers.add(timer);
    return () => timers.delete(timer);
  };
  const clock = { now: () => now, after };
  const outcome = { runs: 0, left: [], problems: [] };
  const source = async () => {
    outcome.runs += 1;
    if (fails(now / 1000)) throw new KubecredError('exec-failed', 'it failed', { fix: '' });
    return { ...make(`t${outcome.runs}`), expiresAt: life && new Date(now + life * 1000) };
  };
  const credentials = createCredentialCache({ source, renewal: 'login' }, createHost({ clock }), {
    margin: rereadTime,
  });
  let written = await credentials.get();
  const onChange = async (next) => {
    outcome.left.push((written.expiresAt - now) / 1000);
    written = next;
  };
  keepFresh(written, {
    credentials,
    clock,
    onChange,
    onProblem: ({ code }) => outcome.problems.push(code),
  });
  while ((now += 1000) <= seconds * 1000) {
    for (const timer of timers) if (timer.at <= now && timers.delete(timer)) timer.callback();
    await new Promise(setImmediate);
  }
  return outcome;
}

test.each([65, 75, 120, 240, 840, 3600])(
  'a token of %i s is replaced at least 60 s before it expires',
  async (life) => {
    const { left, runs } = await simulate(life, life * 3);
    expect(left.length).toBeGreaterThanOrEqual(3);
    expect(Math.min(...left)).toBeGreaterThanOrEqual(60);
    expect(runs).toBe(left.length + 1);
  },
);

test.each([330, 600, 840, 3600])(
  'a certificate of %i s is replaced over five minutes before it expires',
  async (life) => {
    const { left } = await simulate(life, life * 2, undefined, (cert) => ({ certificate: { cert } }));
    expect(left.length).toBeGreaterThanOrEqual(2);
    expect(Math.min(...left)).toBeGreaterThan(300);
  },
);

test('a token with no stated expiry is fetched again every five minutes', async () => {
  expect((await simulate(undefined, 1000)).runs).toBe(4);
});

test('a failing plugin is reported once, is not hammered, and is picked up again', async () => {
  const { problems, runs, left } = await simulate(120, 100, (second) => second > 0 && second < 55);
  expect(problems).toEqual(['exec-failed']);
  expect(runs).toBeLessThan(10);
  expect(left[0]).toBeGreaterThan(50);
});

test('the folder is private and self-contained, and its token is replaced in place', async () => {
  const [server, scratch] = await Promise.all([echoServer(), machine()]);
  const answer = () => ({ token: `t${plugin.runs()}`, expiresAt: new Date(Date.now() + 66_000) });
  const plugin = await owned(createExecPlugin(scratch, answer));
  const ca = await scratch.write('ca.pem', server.authority.cert + server.authority.key.reveal());
  await setContexts(scratch, { cluster: { server: server.url, 'certificate-authority': ca }, user: plugin.user });
  const { dir, file } = await startRun(scratch, ['--files']);
  expect(readYaml(file)).toMatchObject({ clusters: [{ cluster: server.cluster }] });
  expect(readYaml(file).users[0].user).toEqual({ tokenFile: 'token', 'token-file': `${dir}/token` });
  expect(read(dir, 'config').replace(`${dir}/token`, '')).not.toContain(scratch.dir);
  await until(() => read(dir, 'token') !== 't1');
  expect([dir, file, `${dir}/token`].map(modeOf)).toEqual(['700', '600', '600']);
});

test('a certificate that expires before a program would read the next gets a warning', async () => {
  const [server, scratch, ca] = await Promise.all([echoServer(), machine(), createAuthority({ commonName: 'ca' })]);
  const notAfter = new Date(Date.now() + 240_000);
  const certificate = await signCertificate(ca, { commonName: 'me', usage: 'client', notAfter });
  const plugin = await owned(createExecPlugin(scratch, () => ({ certificate })));
  await setContexts(scratch, { cluster: server.cluster, user: plugin.user });
  const { code, stderr } = await scratch.cli(['run', '--files', '--', 'sleep', '0']);
  expect([code, stderr.match(/\[[a-z-]+\]/g)]).toEqual([0, ['[certificate-life-too-short]']]);
});

// Only Linux can reach a folder through its descriptor, in /proc.
test.runIf(process.platform === 'linux')(
  'a link in the place of the folder redirects no write and no removal',
  async () => {
    const [server, scratch] = await Promise.all([echoServer(), machine()]);
    const answer = () => ({ token: `t${plugin.runs()}`, expiresAt: new Date(Date.now() + 63_000) });
    const plugin = await owned(createExecPlugin(scratch, answer));
    await setContexts(scratch, { cluster: server.cluster, user: plugin.user });
    await scratch.write('outside/token', 'private');
    const run = await startRun(scratch, ['--files']);
    const [moved, outside] = [scratch.path('moved'), scratch.path('outside')];
    renameSync(run.dir, moved);
    symlinkSync(outside, run.dir);
    const before = read(moved, 'token');
    await until(() => read(moved, 'token') !== before);
    await run.stop();
    expect([readdirSync(moved), readdirSync(outside), read(outside, 'token')]).toEqual([[], ['token'], 'private']);
  },
);

test('no refresh token or client secret is copied, and a context that cannot log in is left out', async () => {
  const [server, scratch, issuer] = await Promise.all([echoServer(), machine(), owned(startOidcIssuer())]);
  const config = {
    'idp-issuer-url': issuer.url,
    'idp-certificate-authority-data': btoa(issuer.authority.cert),
    'client-id': 'app',
    'client-secret': 'hush-hush',
    'id-token': unsignedJwt({ iss: issuer.url }, 64),
    'refresh-token': 'refresh-1',
  };
  const { cluster } = server;
  await setContexts(
    scratch,
    { cluster, user: { 'auth-provider': { name: 'oidc', config } } },
    { name: 'bad', cluster, user: { tokenFile: 'absent' } },
    { name: 'plain', cluster, user: { token: 'plain-token' } },
  );
  const run = await startRun(scratch, ['--files', '--all-contexts']);
  await until(() => issuer.refreshes() === 1 && read(run.dir, 'token') !== config['id-token']);
  expect(readdirSync(run.dir).sort()).toEqual(['config', 'token', 'token-2']);
  expect(
    readdirSync(run.dir)
      .map((name) => read(run.dir, name))
      .join(),
  ).not.toMatch(/refresh-|hush/);
  expect(readYaml(run.file).contexts.map(({ name }) => name)).toEqual(['lab', 'plain']);
  expect(run.output().stderr).toMatch(/warning: .*\[token-file-unreadable\][^]*"bad" is left out/);
});

test("behind a gateway it uses the original login, since a container cannot reach the gateway's address", async () => {
  const server = await echoServer();
  const scratch = await machine({ cluster: server.cluster, user: { token: 'real' } });
  const outer = await startRun(scratch, ['-n', 'chosen']);
  const { dir, file } = await startRun(scratch, ['--files'], { env: { KUBECONFIG: outer.file } });
  expect(readYaml(file)).toMatchObject({
    clusters: [{ cluster: server.cluster }],
    contexts: [{ context: { namespace: 'chosen' } }],
  });
  expect(read(dir, 'token')).toBe('real');
});

test('behind a gateway no flag that chooses the identity is dropped, whichever run it was given to', async () => {
  const scratch = await machine({ cluster: (await echoServer()).cluster, user: { token: 'real' } });
  const behind = ({ file }) => ({ env: { KUBECONFIG: file } });
  const tokenFile = await scratch.write('other', 'other-token');
  const { dir } = await startRun(scratch, ['--files', '--token-file', tokenFile], behind(await startRun(scratch)));
  expect(read(dir, 'token')).toBe('other-token');

  const narrowed = await startRun(scratch, [], behind(await startRun(scratch, ['--as', 'bob'])));
  expect(await scratch.cli(['run', '--files', '--', 'true'], behind(narrowed))).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('flags of the outer run changed its login'),
  });
});

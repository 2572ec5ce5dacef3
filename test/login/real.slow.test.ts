import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { chromium } from 'playwright-core';
import { beforeEach, expect, test } from 'vitest';
import { findProgram, stdoutOf, until } from '../../lab/index.js';
import { fetchTool } from '../../lab/tools.js';
import { ROOT } from '../support/examples.js';
import { owned } from '../support/fixtures.js';
import { describeNeeding } from '../support/needs.js';
import { laptop, useSingleSignOn } from './single-sign-on.js';
import { ANY_PORT, resetProvider, SCOPES, storeOf } from './support.js';

const lab = useSingleSignOn();
beforeEach(() => resetProvider(lab.provider));

const OFFLINE = [
  '--disable-gpu',
  '--disable-quic',
  '--no-first-run',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
  '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1',
];

describeNeeding(['chromium', 'conda'], 'with Chromium and helm', () => {
  test('one login in a real browser, then kubectl and helm across expiries', async () => {
    const me = await laptop(lab);
    await me.scratch.link('helm', await fetchTool('helm'));
    const browser = await owned(chromium.launch({ executablePath: findProgram('chromium'), args: OFFLINE }));
    const page = await browser.newPage({ ignoreHTTPSErrors: true });
    lab.provider.controls.tokenLife = 4;
    me.browser.user = undefined;
    const login = me.logIn();
    await page.goto(await until(() => me.browser.tabs[0]));
    await page.getByLabel('User').fill('ada');
    await page.getByRole('button', { name: 'Sign in' }).click();
    await page.getByText('You are logged in').waitFor();
    expect((await login).code).toBe(0);

    await stdoutOf(me.run('helm', 'create', 'shop'));
    await sleep(4000);
    await stdoutOf(me.run('helm', 'install', 'shop', './shop'));
    await sleep(4000);
    expect(await stdoutOf(me.run('kubectl', 'get', 'deployments', '-o', 'name'))).toContain('shop');
    await sleep(4000);
    expect(await stdoutOf(me.run('helm', 'list'))).toContain('deployed');
    expect(lab.provider.refreshTokens.length).toBeGreaterThanOrEqual(3);
    expect(me.browser.tabs).toHaveLength(1);
  });
});

// A program that refreshes once for each line of its input.
const POLLER = `
const { createHost, builtInMethod, parseBuiltIn } = require('./login.cjs');
const { source } = builtInMethod(parseBuiltIn([...process.argv.slice(2), '--force-refresh']), createHost());
(async () => {
  for await (const _line of require('node:readline').createInterface({ input: process.stdin })) {
    await source(new AbortController().signal, { background: true });
    console.log('got one');
  }
})();`;

function ask(poller) {
  poller.child.stdin.write('\n');
  const died = poller.result.then(({ stderr }) => Promise.reject(new Error(stderr)));
  return Promise.race([once(poller.child.stdout, 'data'), died]);
}

async function loggedIn() {
  const me = await laptop(lab);
  const args = [...lab.provider.args(), ...SCOPES, ANY_PORT];
  const { build } = await import('esbuild');
  const contents = "export * from './src/core/host.js'; export * from './src/credentials/built-in/logins.js';";
  await build({
    stdin: { contents, resolveDir: ROOT },
    bundle: true,
    platform: 'node',
    outfile: me.scratch.path('login.cjs'),
  });
  await me.scratch.write('poller.cjs', POLLER);
  await stdoutOf(me.run('kubecred', 'get-token', ...args));
  return { me, args, poll: () => me.scratch.start('node', ['poller.cjs', ...args], { timeoutMs: 0 }) };
}

test('50 processes over 200 rotations never reuse a refresh token', { timeout: 400_000 }, async () => {
  const { me, poll } = await loggedIn();
  const pollers = Array.from({ length: 50 }, poll);
  await owned({ stop: () => Promise.all(pollers.map((each) => each.stop('SIGKILL'))) });
  await Promise.all(pollers.map(ask));
  for (let round = 0; lab.provider.refreshTokens.length < 200; round++) {
    await Promise.all(pollers.filter((_, index) => round % 50 === 0 || index % 10 === round % 10).map(ask));
  }
  expect(new Set(lab.provider.refreshTokens).size).toBe(lab.provider.refreshTokens.length);
  expect(me.browser.tabs).toHaveLength(1);
});

test('a suspend during a refresh, for longer than its time limit, loses no login', async () => {
  const { me, args } = await loggedIn();
  const sleeper = me.scratch.startCli(['get-token', ...args, '--force-refresh', '-v']);
  lab.provider.controls.alterTokens = () => {
    sleeper.child.kill('SIGSTOP');
    setTimeout(() => sleeper.child.kill('SIGCONT'), 15_500);
  };
  const before = storeOf(me.scratch).read().refreshToken;
  expect(await sleeper.result).toMatchObject({ code: 0, stderr: expect.not.stringContaining('until it expires') });
  expect(storeOf(me.scratch).read().refreshToken).not.toBe(before);
});

test('kill -9 at any point leaves a store that opens, and no refresh token is sent twice', {
  timeout: 300_000,
}, async () => {
  const { me, args, poll } = await loggedIn();
  for (let round = 0; round < 8; round++) {
    const victim = poll();
    await ask(victim);
    victim.child.stdin.write('\n'.repeat(100));
    await sleep(round * 9);
    await victim.stop('SIGKILL');
    expect(storeOf(me.scratch).read()).toMatchObject({ version: 1, token: { value: expect.stringMatching(/^eyJ/) } });
    // After a kill between the request and the save, this logs in again.
    expect(await stdoutOf(me.run('kubecred', 'get-token', ...args, '--force-refresh'))).toContain('"token":"eyJ');
  }
  expect(new Set(lab.provider.refreshTokens).size).toBe(lab.provider.refreshTokens.length);
});

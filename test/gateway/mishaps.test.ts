import { expect, test } from 'vitest';
import { createExecPlugin } from '../../lab/index.js';
import { owned } from '../support/fixtures.js';
import { agentStatus, echoServer, machine, setContexts, startAgent, startRun } from './support.js';

const failing = (code) => ({ code: 1, stderr: expect.stringContaining(`[${code}]`) });

test('a context that is edited during agent login does not get that credential', async () => {
  const [first, second, scratch] = await Promise.all([echoServer(), echoServer(), machine()]);
  const editMeanwhile = () => setContexts(scratch, { cluster: second.cluster, user }).then(() => ({ token: 'first' }));
  const { user } = await owned(createExecPlugin(scratch, editMeanwhile));
  await setContexts(scratch, { cluster: first.cluster, user });
  await startAgent(scratch);
  expect((await scratch.cli(['agent', 'login'])).code).toBe(0);
  expect([second.connections(), (await agentStatus(scratch)).contexts[0].state]).toEqual([0, 'unused']);
});

test('an agent that dies as it starts is reported, with its log', async () => {
  const scratch = await machine({ cluster: (await echoServer()).cluster });
  const die = await scratch.write('die.cjs', "if (process.argv.includes('--foreground')) process.exit(9);");
  const result = await scratch.cli(['agent', 'start'], { env: { NODE_OPTIONS: `--require ${die}` } });
  expect(result).toMatchObject(failing('agent-unresponsive'));
});

test("a gateway's kubeconfig whose marker cannot be read is not taken for a real cluster", async () => {
  const extensions = [{ name: 'kubecred/gateway', extension: { version: 999 } }];
  const scratch = await machine({ cluster: { ...(await echoServer()).cluster, extensions } });
  expect(await scratch.cli(['run', '--', 'env'])).toMatchObject(failing('gateway-marker-invalid'));
});

test('run --files warns of a token that is too short-lived for client-go to follow', async () => {
  const [server, scratch] = await Promise.all([echoServer(), machine()]);
  const plugin = await owned(
    createExecPlugin(scratch, () => ({ token: 't', expiresAt: new Date(Date.now() + 30_000) })),
  );
  await setContexts(scratch, { cluster: server.cluster, user: plugin.user });
  expect((await (await startRun(scratch, ['--files'])).waitFor(/\[([a-z-]+)\]/))[1]).toBe('token-life-too-short');
});

test('run says so when it may not listen, as inside a sandbox', async () => {
  const scratch = await machine({ cluster: (await echoServer()).cluster });
  const forbid = `require('node:net').Server.prototype.listen = function () {
    process.nextTick(() => this.emit('error', Object.assign(new Error('not permitted'), { code: 'EPERM' })));
    return this;
  };`;
  const env = { NODE_OPTIONS: `--require ${await scratch.write('forbid.cjs', forbid)}` };
  expect(await scratch.cli(['run', '--', 'env'], { env })).toMatchObject(failing('gateway-cannot-listen'));
});

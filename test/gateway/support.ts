import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, statSync } from 'node:fs';
import * as https from 'node:https';
import { dirname } from 'node:path';
import { text } from 'node:stream/consumers';
import * as tls from 'node:tls';
import { onTestFinished } from 'vitest';
import { parse } from 'yaml';
import { kubeconfigText, sendJson, sendRequest, startFakeServer, stdoutOf } from '../../lab/index.js';
import { createLoopbackCertificate } from '../../src/gateway/certificate.js';
import { owned, testScratch } from '../support/fixtures.js';

export const STATE = 'home/.local/state/kubecred';

let certificate;
const machines = [];

/** A user's machine with these contexts. Its gateway certificate is ready made, which saves each test 0.3 s. */
export async function machine(...contexts) {
  const scratch = await testScratch();
  await furnish(scratch, ...contexts);
  return scratch;
}

export async function furnish(scratch, ...contexts) {
  machines.push(scratch);
  const { ca, cert, key } = await (certificate ??= createLoopbackCertificate());
  await scratch.write(`${STATE}/certificate.json`, JSON.stringify({ version: 1, ca, cert, key: key.reveal() }));
  await setContexts(scratch, ...contexts);
}

export function setContexts(scratch, ...contexts) {
  return scratch.write('home/.kube/config', kubeconfigText(...contexts));
}

/** Says what it was sent, and takes the bearer token for the user's name. `seen` lists all but reviews. */
export async function echoServer(routes = {}) {
  const seen = [];
  const server = await startFakeServer(async (request, response) => {
    const { method, url, headers, headersDistinct } = request;
    const user = headers.authorization?.replace('Bearer ', '') ?? request.socket.getPeerCertificate().subject?.CN;
    if (url.endsWith('/selfsubjectreviews')) {
      return sendJson(response, 201, { status: { userInfo: { username: `user-${user}` } } });
    }
    seen.push(url);
    if (routes[url]) return routes[url](request, response);
    sendJson(response, 200, { method, url, user, headers: headersDistinct, body: await text(request) });
  });
  return owned({ ...server, seen });
}

export function readYaml(file) {
  return parse(readFileSync(file, 'utf8'));
}

function tokenFrom({ command, args, env }, scratch, variables) {
  const all = { ...scratch?.env, ...variables, ...Object.fromEntries(env.map(({ name, value }) => [name, value])) };
  return JSON.parse(execFileSync(command, args, { env: all, cwd: scratch?.dir, encoding: 'utf8' })).status.token;
}

/** What a kubeconfig gives a client for one context. The client has its machine's variables, and these. */
export function grantIn(file, name, variables = {}) {
  const config = readYaml(file);
  const { context } = config.contexts.find((entry) => entry.name === (name ?? config['current-context']));
  const { cluster } = config.clusters.find((entry) => entry.name === context.cluster);
  const { user } = config.users.find((entry) => entry.name === context.user);
  const { server } = cluster;
  return {
    server,
    port: Number(new URL(server).port),
    ca: atob(cluster['certificate-authority-data']),
    token:
      user.token ??
      tokenFrom(
        user.exec,
        machines.find(({ dir }) => file.startsWith(dir)),
        variables,
      ),
  };
}

export function call(grant, path = '/', options = {}) {
  return sendRequest(grant.server + path, { ca: grant.ca, token: grant.token, ...options });
}

/** A request that the test writes to and reads from by itself. */
export function open({ server, ca, token }, path, options = {}) {
  const headers = { authorization: `Bearer ${token}`, ...options.headers };
  const request = https.request(server + path, { ca, agent: false, ...options, headers }).on('error', () => {});
  onTestFinished(() => void request.destroy());
  return request;
}

export async function stream(grant, path) {
  return (await once(open(grant, path).end(), 'response'))[0];
}

/** Sends a request line as it is, and returns the whole answer. */
export function raw({ port, ca, token }, line, ...headers) {
  const socket = tls.connect({ host: '127.0.0.1', port, ca });
  const host = headers.some((header) => header.startsWith('Host')) ? [] : ['Host: 127.0.0.1'];
  const lines = [`${line} HTTP/1.1`, ...host, `Authorization: Bearer ${token}`, 'Connection: close', ...headers];
  socket.write(`${lines.join('\r\n')}\r\n\r\n`);
  return text(socket).catch(() => '');
}

/** Starts `kubecred run` around a command that waits. */
export async function startRun(scratch, flags = [], options = {}) {
  const running = scratch.startCli(['run', ...flags, '--', 'sh', '-c', 'echo "at $KUBECONFIG"; exec cat'], options);
  onTestFinished(async () => {
    running.child.stdin.end();
    await running.result;
  });
  const [, file] = await running.waitFor(/^at (.*)\n/m);
  return { ...running, file, dir: dirname(file) };
}

export function agentPid(scratch) {
  return JSON.parse(readFileSync(scratch.path(STATE, 'agent/running.json'), 'utf8')).pid;
}

export function stopAgentAfterwards(scratch) {
  onTestFinished(() => scratch.cli(['agent', 'stop']));
}

/** Returns the agent's kubeconfig. */
export async function startAgent(scratch, options = {}) {
  stopAgentAfterwards(scratch);
  await stdoutOf(scratch.cli(['agent', 'start'], options));
  return scratch.path(STATE, 'agent/config');
}

export async function agentStatus(scratch, options = {}) {
  return JSON.parse(await stdoutOf(scratch.cli(['agent', 'status', '-o', 'json'], options)));
}

/** Runs `agent env`, and returns the kubeconfig that it names. */
export async function exportFor(scratch, flags, options = {}) {
  return /'(.*)'/.exec(await stdoutOf(scratch.cli(['agent', 'env', ...flags], options)))[1];
}

/** An exec plugin, as a kubeconfig's user, that runs `script` and then prints the shell word `token`. */
export async function shellPlugin(scratch, token, script = '') {
  const apiVersion = 'client.authentication.k8s.io/v1beta1';
  const credential = `{"apiVersion":"${apiVersion}","kind":"ExecCredential","status":{"token":"%s"}}`;
  const command = await scratch.write('plugin', `#!/bin/sh\n${script}\nprintf '${credential}' ${token}\n`, 0o700);
  return { exec: { apiVersion, command } };
}

export function modeOf(path) {
  return (statSync(path).mode & 0o777).toString(8);
}

/** A process that has ended counts as gone even if nothing has reaped it. */
export function isAlive(pid) {
  try {
    process.kill(pid, 0);
    return !existsSync('/proc') || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}

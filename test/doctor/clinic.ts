import { randomInt } from 'node:crypto';
import { request as forward } from 'node:https';
import { expect } from 'vitest';
import {
  type Cluster,
  execCredential,
  type KubeconfigParts,
  kubeconfigText,
  startFakeServer,
} from '../../lab/index.js';
import { type DiagnoseOptions, diagnose, type Report } from '../../src/index.js';
import { readerScratch } from '../support/examples.js';
import { owned } from '../support/fixtures.js';

export const GROUP = 'client.authentication.k8s.io';
/** For kubeconfigs that are only ever examined offline. */
export const NOWHERE = { server: 'https://127.0.0.1:1' };

/** A loopback address that nothing else uses, so that its well-known ports are the test's own. */
export const ownAddress = () => `127.${randomInt(64, 255)}.${randomInt(255)}.${randomInt(1, 255)}`;

export const inDays = (days: number) => new Date(Date.now() + days * 86_400_000);

/** Every warning and failure, as `status hop code`. */
export function problems({ findings }: Report) {
  return findings.filter(({ code }) => code).map(({ status, hop, code }) => `${status} ${hop} ${code}`);
}

/** All that the report says about one code. */
export function told({ findings }: Report, code: string) {
  const { summary, evidence, fix } = findings.find((finding) => finding.code === code);
  return [summary, ...evidence, fix].join('\n');
}

/** The lines of a fix that are there to be pasted. */
export function commandsOf({ findings }: Report, code: string) {
  const { fix } = findings.find((finding) => finding.code === code);
  return fix.split('\n').filter((line) => line.startsWith('  '));
}

/** A user's machine, whose kubeconfig is ~/.kube/config. */
export async function createClinic(cluster?: Cluster) {
  const scratch = await readerScratch();
  const file = scratch.path('home/.kube/config');
  const token = cluster?.staticTokens.admin ?? 'sample-secret-token';
  const text = (parts: KubeconfigParts = {}) =>
    kubeconfigText({
      ...parts,
      cluster: { ...(cluster?.cluster ?? NOWHERE), ...parts.cluster },
      user: parts.user ?? { token },
    });
  // With no server of its own, kubectl would try localhost:8080.
  const guard = { KUBERNETES_MASTER: 'http://127.0.0.1:0' };
  return {
    scratch,
    file,
    token,
    text,
    write: (content: KubeconfigParts | string | Buffer = {}, mode?: number) =>
      scratch.write(file, typeof content === 'string' || Buffer.isBuffer(content) ? content : text(content), mode),
    async diagnose({ env, ...options }: DiagnoseOptions & { env?: object } = {}) {
      const host = { env: { ...scratch.env, ...env }, cwd: scratch.dir, interactive: false, ...options.host };
      const report = await diagnose({ offline: !cluster, ...options, host });
      expect(JSON.stringify(report)).not.toContain(token);
      expect(
        report.findings.filter(({ status, code, fix }) => /warn|fail/.test(status) !== Boolean(code && fix)),
      ).toEqual([]);
      return report;
    },
    async doctor(args: string[], env = {}) {
      const result = await scratch.cli(['doctor', ...args], { env });
      expect(result.stdout + result.stderr).not.toContain(token);
      return result;
    },
    async kubectlWorks(env = {}) {
      const args = ['get', '--raw', '/api/v1/namespaces/default/pods'];
      return (await scratch.run('kubectl', args, { env: { ...guard, ...env } })).code === 0;
    },
    /** Runs commands as someone who pastes them would. */
    async paste(commands: string[], env = {}) {
      const result = await scratch.run('bash', ['-ec', commands.join('\n')], { env: { ...guard, ...env } });
      expect(result).toMatchObject({ code: 0 });
      return result;
    },
    /** The whole story of a fix: kubectl fails, doctor names the cause, its commands are pasted, and kubectl works. */
    async fixes(
      code: string,
      cause: string | RegExp,
      { env = {}, ...options }: DiagnoseOptions & { env?: object } = {},
    ) {
      const report = await this.diagnose({ env, ...options });
      expect([problems(report).map((problem) => problem.split(' ')[2]), await this.kubectlWorks(env)]).toEqual([
        expect.arrayContaining([code]),
        false,
      ]);
      expect(told(report, code)).toMatch(cause);
      expect(told(report, code)).not.toContain('a guess');
      await this.paste([...commandsOf(report, code), 'kubectl get --raw /api/v1/namespaces/default/pods'], env);
    },
    /** Writes a shell script, by default onto PATH. */
    script: (name: string, body: string, dir = '.bin') =>
      scratch.write(`${dir}/${name}`, `#!/bin/sh\n${body}\n`, 0o700),
    /** The body of a plugin that answers in one version. */
    answer: (version = 'v1beta1', credential: object = { token }) =>
      `echo '${execCredential(credential).replace(`${GROUP}/v1`, `${GROUP}/${version}`)}'`,
  };
}

export function exec(command: string, fields: object = {}) {
  return { user: { exec: { apiVersion: `${GROUP}/v1beta1`, command, ...fields } } };
}

/** A reverse proxy that, like nginx by default, passes no upgrade on. `rewrite` can change the path and the headers. */
export function startReverseProxy(cluster: Cluster, rewrite = (request) => request, options = {}) {
  const answer = (incoming, response) => {
    const { upgrade: _upgrade, connection: _connection, ...headers } = incoming.headers;
    const request = rewrite({ method: incoming.method, path: incoming.url, headers });
    const upstream = forward(
      cluster.server,
      { ...request, ca: cluster.ca.cert, servername: 'localhost', agent: false },
      (reply) => {
        response.writeHead(reply.statusCode, { ...reply.headers, server: 'nginx/1.27' }).flushHeaders();
        reply.on('error', () => {}).pipe(response);
      },
    );
    incoming.pipe(upstream).on('error', () => response.destroy());
    response.on('close', () => upstream.destroy());
  };
  return owned(startFakeServer(answer, options));
}

/** A resolver that knows only these names. Any other fails with `code`. */
export function resolver(names: Record<string, string> = {}, code = 'ENOTFOUND') {
  return (name, { all }, callback) => {
    const address = names[name];
    if (!address) callback(Object.assign(new Error('injected'), { code }));
    else if (all) callback(null, [{ address, family: 4 }]);
    else callback(null, address, 4);
  };
}

import { readFileSync, statSync } from 'node:fs';
import { expect } from 'vitest';
import { type Cluster, fetchBinaries, type RunResult, type Scratch, stdoutOf } from '../../lab/index.js';
import { createAuthority, signCertificate } from '../../src/pki/create.js';
import { testScratch } from '../support/fixtures.js';

export const read = (file: string) => readFileSync(file, 'utf8');
export const modeOf = (file: string) => statSync(file).mode & 0o777;

/** A command line without quoting, followed by any arguments that need it. */
export const words = (line: string, ...more: string[]) => [...line.split(' '), ...more];

export function succeeded(result: RunResult) {
  expect(result.code, result.stderr).toBe(0);
  return result;
}

/** Checks the exit code and the error's code, and returns what was printed. */
export function failed({ code, stdout, stderr }: RunResult, errorCode: string) {
  expect(stderr).toContain(`[${errorCode}]`);
  expect({ code, stdout }).toEqual({ code: errorCode === 'usage' ? 2 : 1, stdout: '' });
  return stderr;
}

/** An administrator's folder, and the real kubectl to try what was issued there. */
export async function desk(cluster: Cluster, kubeconfig = cluster.kubeconfig) {
  const scratch = await testScratch();
  const kubectl = (file: string, line: string) => cluster.kubectl(words(line), { kubeconfig: scratch.path(file) });
  return {
    scratch,
    kubectl,
    cli: (line: string, ...more: string[]) => scratch.cli(words(line, ...more), { env: { KUBECONFIG: kubeconfig } }),
    whoami: async (file: string) => JSON.parse(await stdoutOf(kubectl(file, 'auth whoami -o json'))).status.userInfo,
    /** Whether the server carries out a request. Anything but success or Forbidden fails the test. */
    may: async (file: string, line: string) => {
      const { code, stderr } = await kubectl(file, line);
      if (code !== 0) expect(stderr).toContain('Forbidden');
      return code === 0;
    },
  };
}

/** A kubeconfig as the real kubectl reads it, with its entries by name. */
export async function view(scratch: Scratch, file: string) {
  const args = words('config view --raw -o json --kubeconfig', file);
  const config = JSON.parse(await stdoutOf(scratch.run((await fetchBinaries()).kubectl, args)));
  const byName = (kind: string) => new Map((config[`${kind}s`] ?? []).map((entry) => [entry.name, entry[kind]]));
  return {
    current: config['current-context'],
    contexts: byName('context'),
    clusters: byName('cluster'),
    users: byName('user'),
  };
}

export const SERVER = 'https://cluster.test:6443';
export const NEW = `new --server ${SERVER} --certificate-authority ca.crt`;

/** A folder with ca.crt, me.crt, me.key and token, for commands that contact no server. */
export async function offlineDesk() {
  const scratch = await testScratch();
  const ca = await createAuthority({ commonName: 'ca' });
  const me = await signCertificate(ca, { commonName: 'me', usage: 'client' });
  const files = { 'ca.crt': ca.cert, 'me.crt': me.cert, 'me.key': me.key.reveal(), token: 'the-token-1\n' };
  for (const [name, content] of Object.entries(files)) await scratch.write(name, content);
  return { scratch, ca, me, cli: (line: string, ...more: string[]) => scratch.cli(words(line, ...more)) };
}

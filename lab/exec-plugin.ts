import { randomUUID } from 'node:crypto';
import type { KeyPair } from '../src/pki/create.js';
import type { Scratch } from './scratch.js';
import { startHttpServer } from './servers.js';

export interface PluginCredential {
  readonly token?: string;
  readonly certificate?: KeyPair;
  readonly expiresAt?: Date;
}

/** A credential, or raw output for a plugin that fails or misbehaves. */
export type PluginReply =
  PluginCredential | { readonly stdout?: string; readonly stderr?: string; readonly exitCode: number };

/** A function is called afresh on every run, and the plugin waits for it. */
export type PluginAnswer = PluginReply | (() => PluginReply | Promise<PluginReply>);

export interface ExecPlugin {
  /** An executable file. */
  readonly command: string;
  /** The `user` of a kubeconfig that runs this plugin. */
  readonly user: { readonly exec: { apiVersion: string; command: string; interactiveMode: string } };
  runs(): number;
  set(answer: PluginAnswer): void;
  close(): Promise<void>;
}

const API_VERSION = 'client.authentication.k8s.io/v1';

/** Writes a real exec credential plugin, which asks this process what to print. */
export async function createExecPlugin(
  scratch: Scratch,
  answer: PluginAnswer,
  name = `plugin-${randomUUID().slice(0, 8)}`,
): Promise<ExecPlugin> {
  let runs = 0;
  let current = answer;
  const server = await startHttpServer(async (_request, response) => {
    runs += 1;
    const reply = typeof current === 'function' ? await current() : current;
    response.end(JSON.stringify('exitCode' in reply ? reply : { stdout: execCredential(reply), exitCode: 0 }));
  });
  server.unref();
  const script = `#!${process.execPath}
import('node:http').then(({ get }) => get('${server.url}', { agent: false }, async (response) => {
  const { stdout = '', stderr = '', exitCode } = JSON.parse(Buffer.concat(await response.toArray()));
  process.stdout.write(stdout);
  process.stderr.write(stderr);
  process.exitCode = exitCode;
}));
`;
  const command = await scratch.write(name, script, 0o700);
  return {
    command,
    user: { exec: { apiVersion: API_VERSION, command, interactiveMode: 'Never' } },
    runs: () => runs,
    set: (next) => void (current = next),
    close: () => server.close(),
  };
}

/** The JSON that a plugin prints for this credential. */
export function execCredential({ token, certificate, expiresAt }: PluginCredential): string {
  const status = {
    token,
    clientCertificateData: certificate?.cert,
    clientKeyData: certificate?.key.reveal(),
    expirationTimestamp: expiresAt?.toISOString(),
  };
  return JSON.stringify({ apiVersion: API_VERSION, kind: 'ExecCredential', status });
}

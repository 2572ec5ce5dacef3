import type { Command } from 'commander';
import type { ConnectOptions } from '../../client/options.js';
import { usageError } from '../../core/error.js';
import { createHost, type Host } from '../../core/host.js';
import { printable, quote, shellCommand } from '../../core/text.js';
import type { Credential } from '../../credentials/credential.js';
import { findCommand } from '../../credentials/exec/find-command.js';
import { resolveMethod } from '../../credentials/methods.js';
import { shareLogin } from '../../gateway/agent/login.js';
import { loadOriginalTarget } from '../../gateway/sources.js';
import { saveKubeconfig } from '../../issue/destination.js';
import { formatLogin } from '../../issue/login.js';
import { planNewKubeconfig } from '../../issue/new.js';
import { loadKubeconfig } from '../../kubeconfig/load.js';
import { resolveTarget, withoutOrigins } from '../../kubeconfig/resolve.js';
import type { Target } from '../../kubeconfig/target.js';
import { addExamples, connectOptions } from '../flags.js';
import { interruptible } from '../interrupt.js';
import { printWarnings } from '../issued.js';
import { describeLogin, type Proof, prove } from '../login/identity.js';
import { addOidcFlags, execStanza, loadOidcArgs } from '../login/stanza.js';
import { note, warn } from '../output.js';

async function logIn(target: Target, host: Host, options: ConnectOptions, signal: AbortSignal): Promise<Proof> {
  const method = resolveMethod(target, host, options);
  if (method.renewal === 'files') return prove(target, host, options, signal);
  const fetch = (): Promise<Credential> => method.source(signal, { requested: true });
  const { credential, agent } = await shareLogin(target, host, signal, fetch);
  const proof = await prove(target, host, options, signal, credential);
  if (agent) note('The agent has the new login.');
  return proof;
}

/** The command that kubectl can run. What npx puts on PATH is gone when this process ends. */
function ownCommand(host: Host): string {
  const isInstalled = (name: string): boolean => /^(?!.*[\\/]_npx[\\/])./.test(findCommand(name, host)?.file ?? '');
  return ['kubecred', 'kubectl-cred'].find(isInstalled) ?? process.argv[1] ?? 'kubecred';
}

async function addContext(
  args: readonly string[],
  options: ConnectOptions,
  force: boolean | undefined,
  signal: AbortSignal,
): Promise<void> {
  const host = createHost(options.host);
  const program = ownCommand(host);
  const wanted = { ...options, server: options.server ?? '', merge: true, force };
  const { login, destination, warnings } = await planNewKubeconfig(wanted, execStanza(args, program));
  const planned = await loadKubeconfig({ kubeconfigText: formatLogin(login), trusted: true }, host);
  const proof = await logIn(withoutOrigins(resolveTarget(planned, {}, host)), host, options, signal);
  await saveKubeconfig(destination, login, signal);
  note(describeLogin(login.name, proof, host));
  note(`Wrote the context to ${printable(destination?.file ?? '')}. It holds no token.`);
  printWarnings({ warnings });
  if (!/^kubec[a-z-]+$/.test(program)) warn(`kubecred is not on PATH, so the context runs ${quote(program)}.`);
  if ((await loadKubeconfig(options, host)).currentContext === login.name) return;
  const file = options.kubeconfig ? ['--kubeconfig', options.kubeconfig] : [];
  note(`To make it the current one:\n  ${shellCommand('kubectl', 'config', 'use-context', login.name, ...file)}`);
}

async function run(command: Command, { force }: { force?: boolean }, signal: AbortSignal): Promise<void> {
  const options = connectOptions(command);
  const shell = createHost(options.host);
  const args = await loadOidcArgs(command, shell);
  if (args) return addContext(args, options, force, signal);
  if (options.server) {
    const fix =
      'Add --oidc-issuer-url and --oidc-client-id. To write a context from a token or a certificate, use kubecred new.';
    throw usageError('a login to a new server needs its issuer', fix);
  }
  const { target, host } = await loadOriginalTarget(options, shell);
  note(describeLogin(target.context, await logIn(target, host, options, signal), host));
}

export function define(command: Command): void {
  addOidcFlags(command)
    .description(
      'Log in to the current context, whatever its method. With --server and an issuer, log in by single sign-on and add a context, which --context names.',
    )
    .option('--force', 'replace an entry of that name that this command did not write')
    .action((flags: { force?: boolean }) => interruptible((signal) => run(command, flags, signal)));
  addExamples(
    command,
    'kubecred login',
    'kubecred login --context prod --server https://k8s.example.com --certificate-authority ca.crt --oidc-issuer-url https://login.example.com --oidc-client-id kubernetes --oidc-extra-scope email',
  );
}

import type { Command } from 'commander';
import { amend, hasCode, usageError } from '../../core/error.js';
import { createHost } from '../../core/host.js';
import { refuseLimitedShell } from '../../gateway/shell.js';
import { resolveTarget } from '../../kubeconfig/resolve.js';
import { addExamples, type CliOptions, single } from '../flags.js';
import { interruptible } from '../interrupt.js';
import { addContext, noteIfNotCurrent } from '../login/add-context.js';
import { optionsWithContext } from '../login/context-argument.js';
import { chooseLogin, logInViaGateway } from '../login/gateway.js';
import { reportLogin } from '../login/identity.js';
import { importFile } from '../login/import-file.js';
import { logIn } from '../login/log-in.js';
import { loadOwnKubeconfig } from '../login/single-sign-on.js';
import { addOidcFlags, givenOidcArgs, loadOidcStanza } from '../login/stanza.js';
import { note } from '../output.js';

interface Flags {
  readonly from?: string;
  readonly yes?: boolean;
  readonly force?: boolean;
}

const FIRST_LOGIN = [
  'If your administrator has given you a kubeconfig, add it and log in:',
  '  kubecred login --from FILE',
  'For single sign-on, ask your administrator for the server, its CA, the issuer and a client id:',
  '  kubecred login --server URL --certificate-authority ca.crt --oidc-issuer-url URL --oidc-client-id ID --oidc-extra-scope email',
].join('\n');

export async function logInToContext(
  options: CliOptions,
  flags: readonly string[],
  signal: AbortSignal,
): Promise<void> {
  const chosen = await chooseLogin(options, createHost(options.host)).catch((error: unknown) => {
    const hasNoContext = hasCode(error, 'no-current-context') && error.evidence.length === 0;
    throw hasNoContext || hasCode(error, 'kubeconfig-not-found') ? amend(error, { fix: FIRST_LOGIN }) : error;
  });
  const { target, host, viaGateway } = chosen;
  if (viaGateway && flags.length > 0) {
    throw usageError('the gateway logs in for this shell, and takes no flags', 'Give them in a shell outside it.');
  }
  if (viaGateway) return logInViaGateway(chosen, options, signal);
  reportLogin(target.context, await logIn(target, host, options, signal, flags), host);
}

async function run(command: Command, { from, yes, force }: Flags, signal: AbortSignal): Promise<void> {
  const options = optionsWithContext(command);
  const shell = createHost(options.host);
  const given = givenOidcArgs(command, shell);
  const namesIssuer = given.some((arg) => arg.startsWith('--oidc-issuer-url='));
  if (from === undefined && !options.server && !namesIssuer) return logInToContext(options, given, signal);
  await refuseLimitedShell('add a context', options.kubeconfig, shell);
  if (from !== undefined) {
    if (options.server || namesIssuer)
      throw usageError('--from takes the server and the login from its file', 'Remove the other flags.');
    const context = await importFile({ from, yes }, shell, options, signal);
    if (context === undefined) {
      process.exitCode = 1;
      return note('Nothing was changed.');
    }
    // A gateway's kubeconfig may not have the context yet.
    const target = resolveTarget(await loadOwnKubeconfig(options, shell), { ...options, context }, shell);
    reportLogin(context, await logIn(target, shell, options, signal, given), shell);
    return noteIfNotCurrent(context, options, shell);
  }
  const stanza = await loadOidcStanza(command, shell);
  if (stanza) return addContext({ ...stanza, force }, shell, options, signal);
  const fix =
    'Add --oidc-issuer-url and --oidc-client-id. To write a context from a token or a certificate, use kubecred new.';
  throw usageError('a login to a new server needs its issuer', fix);
}

export function define(command: Command): void {
  addOidcFlags(command)
    .description(
      "Log in to a context, whatever its method. With --from, first add an administrator's file to your kubeconfig. With --server and an issuer, log in by single sign-on and add the context.",
    )
    .argument('[context]', 'the context (default: the current one)')
    .option('--from <file>', 'a kubeconfig whose contexts to add', single('--from'))
    .option('-y, --yes', 'add the file of --from without asking')
    .option('--force', 'with --server, replace an entry of that name that this command did not write')
    .action((_context: string | undefined, flags: Flags) => interruptible((signal) => run(command, flags, signal)));
  addExamples(
    command,
    'kubecred login',
    'kubecred login prod --grant-type device-code',
    'kubecred login --from team.yaml',
    'kubecred login prod --server https://k8s.example.com --certificate-authority ca.crt --oidc-issuer-url https://login.example.com --oidc-client-id kubernetes --oidc-extra-scope email',
  );
}

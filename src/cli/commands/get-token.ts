import type { Command } from 'commander';
import { usageError } from '../../core/error.js';
import { createHost } from '../../core/host.js';
import { AKS_SERVER_ID } from '../../credentials/aks/settings.js';
import { builtInMethod, listGetTokenFlags, parseBuiltIn } from '../../credentials/built-in/logins.js';
import { argsOfGetToken } from '../../credentials/oidc/flags.js';
import { addExamples, connectOptions } from '../flags.js';
import { interruptible } from '../interrupt.js';
import { formatExecCredential, readExecInfo } from '../login/exec-credential.js';

async function getToken(command: Command, signal: AbortSignal): Promise<void> {
  // The library reads the same flags from a stanza, so commander only lists them.
  const args = argsOfGetToken(process.argv.slice(2));
  if (!args) throw usageError('get-token must be the first argument', 'Write it like kubecred get-token --help.');
  const login = parseBuiltIn(args);
  if (args.some((arg) => /^--?v(?:=?[1-9]\d*|erbose)?$/.test(arg))) command.parent?.setOptionValue('verbose', true);
  const info = readExecInfo(createHost());
  const host = createHost({ ...connectOptions(command).host, interactive: info.interactive });
  const { token, expiresAt } = await builtInMethod(login, host).source(signal);
  process.stdout.write(formatExecCredential(info, token?.reveal() ?? '', expiresAt));
}

export function define(command: Command): void {
  for (const [name, [value, help]] of Object.entries(listGetTokenFlags())) {
    if (help) command.option(`--${name}${value && ` <${value}>`}`, help);
  }
  command
    .description(
      "Print a credential for kubectl or another client, as an exec plugin. It takes int128/kubelogin's flags for single sign-on, or one of --eks-cluster, --gke, --aks-server-id and --doks-cluster.",
    )
    .configureHelp({ ...command.configureHelp(), minWidthToWrap: 30, showGlobalOptions: false })
    .allowUnknownOption()
    .allowExcessArguments()
    .action(() => interruptible((signal) => getToken(command, signal)));
  addExamples(
    command,
    'kubecred get-token --oidc-issuer-url https://login.example.com --oidc-client-id kubernetes',
    'kubecred get-token --eks-cluster shop --region eu-west-1',
    'kubecred get-token --gke',
    `kubecred get-token --aks-server-id ${AKS_SERVER_ID}`,
  );
}

import type { Command } from 'commander';
import { usageError } from '../../core/error.js';
import { createHost } from '../../core/host.js';
import { builtInMethod, parseBuiltIn } from '../../credentials/built-in/get-token.js';
import { EKS_FLAGS } from '../../credentials/eks/settings.js';
import { argsOfGetToken, OIDC_FLAGS } from '../../credentials/oidc/settings.js';
import type { FlagTable } from '../../credentials/plugin-flags.js';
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
  const flags: FlagTable = { ...OIDC_FLAGS, ...EKS_FLAGS };
  for (const [name, [value, help]] of Object.entries(flags)) {
    if (help) command.option(`--${name}${value && ` <${value}>`}`, help);
  }
  command
    .description(
      "Print a credential for kubectl or another client, as an exec plugin. It takes int128/kubelogin's flags for single sign-on, or --eks-cluster.",
    )
    .configureHelp({ ...command.configureHelp(), minWidthToWrap: 30, showGlobalOptions: false })
    .allowUnknownOption()
    .allowExcessArguments()
    .action(() => interruptible((signal) => getToken(command, signal)));
  addExamples(
    command,
    'kubecred get-token --oidc-issuer-url https://login.example.com --oidc-client-id kubernetes',
    'kubecred get-token --eks-cluster shop --region eu-west-1',
  );
}

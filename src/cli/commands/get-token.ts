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
      "Print a credential for kubectl or another client, as an exec plugin. It takes int128/kubelogin's flags for single sign-on, or one of --eks-cluster, --gke, --aks-server-id and --doks-cluster.\n\n" +
        "It needs no cloud CLI. It reads the cloud's usual files and variables, such as:\n" +
        '  EKS  AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, AWS_PROFILE, or\n' +
        '       AWS_ROLE_ARN with AWS_WEB_IDENTITY_TOKEN_FILE\n' +
        '  GKE  GOOGLE_APPLICATION_CREDENTIALS\n' +
        '  AKS  AZURE_TENANT_ID and AZURE_CLIENT_ID, with AZURE_CLIENT_SECRET or\n' +
        '       AZURE_FEDERATED_TOKEN_FILE',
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
    "# Write a kubeconfig with the address and CA that the cloud's console shows.",
    '# It has no credential until the second command makes it run get-token.',
    'kubecred new --context shop --server URL --certificate-authority ca.crt --out ci.yaml',
    'kubectl config set-credentials shop --kubeconfig ci.yaml --exec-command kubecred \\',
    '  --exec-api-version client.authentication.k8s.io/v1beta1 \\',
    '  --exec-arg get-token,--eks-cluster=shop,--region=eu-west-1',
  );
}

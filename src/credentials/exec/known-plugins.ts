import type { Host } from '../../core/host.js';
import type { ExecSpec } from '../../kubeconfig/target.js';
import {
  type DescribeAccount,
  type AccountFacts,
  awsAccount,
  azureAccount,
  digitalOceanAccount,
  googleAccount,
  kubeloginAccount,
  oracleAccount,
  rancherAccount,
  teleportAccount,
} from '../accounts.js';
import { awsProfile, type Call, type CallHost, callOf, stanzaEnv, withFlag } from './call.js';

export interface InstallableProgram {
  readonly name: string;
  /** A sentence, and commands on lines that start with two spaces. */
  readonly install: string;
}

export interface KnownPlugin extends InstallableProgram {
  /** Which product's plugin it is. */
  readonly title: string;
  /** Tells programs of one name apart. */
  readonly when?: (call: Call) => boolean;
  readonly logIn: (call: Call) => string;
  readonly account: DescribeAccount;
  /** How to log in where nobody can answer. */
  readonly unattended?: (call: Call) => string;
  /** A second program that it runs. */
  readonly needs?: (call: Call) => InstallableProgram | undefined;
  /** `never` opens no browser and asks nothing; `terminal` may ask there. Any other may do both. */
  readonly prompts?: 'never' | 'terminal';
}

const isOidc = ({ flag }: Call): boolean => flag('--oidc-issuer-url') !== undefined;
const azureMode = ({ flag, variable }: Call): string =>
  variable('AAD_LOGIN_METHOD') ?? flag('--login') ?? flag('-l') ?? '';

const awsLogIn = (call: Call): string => {
  const profile = withFlag('--profile', awsProfile(call));
  const commands = [
    call.command('aws', 'sso', 'login', profile),
    call.command('aws', 'sts', 'get-caller-identity', profile),
  ];
  return `Log in to AWS again (without SSO, use aws configure), and see who you are:\n${commands.join('\n')}`;
};
// `doctl auth init` asks for a token only if none is stored, and otherwise tries the stored one again.
const doctlLogIn = ({ flag, command, inherits }: Call): string => {
  if (inherits('DIGITALOCEAN_ACCESS_TOKEN')) return 'Put a new DigitalOcean token in DIGITALOCEAN_ACCESS_TOKEN.';
  const context = `--context=${flag('--context') ?? 'default'}`;
  const commands = [command('doctl', 'auth', 'remove', context), command('doctl', 'auth', 'init', context)];
  return `Create a new DigitalOcean token. Remove the stored one first, or doctl tries it again:\n${commands.join('\n')}`;
};
const oidcLogIn = (command: string): string =>
  `Drop its cached login, so that the next run opens your browser:\n  ${command} clean`;
const OIDC_PLUGIN = {
  name: 'kubectl-oidc_login',
  install: 'Install it with krew, and have ~/.krew/bin on PATH:\n  kubectl krew install oidc-login',
};
const OIDC = {
  title: 'OIDC kubelogin (int128/kubelogin)',
  account: kubeloginAccount,
  unattended: (): string =>
    "A job needs another grant: put --grant-type=client-credentials in exec.args, or use the job's own token with kubecred get-token.",
  logIn: (): string => oidcLogIn('kubectl oidc-login'),
};

/** The modes of Azure's kubelogin that borrow the login of another program. */
const AZURE_TOOLS = new Map([
  [
    'azurecli',
    {
      name: 'az',
      logIn: 'az login',
      install: 'Install the Azure CLI from https://aka.ms/azure-cli, or:\n  brew install azure-cli',
    },
  ],
  [
    'azd',
    { name: 'azd', logIn: 'azd auth login', install: 'Install the Azure Developer CLI from https://aka.ms/azd.' },
  ],
]);

function azureLogIn(call: Call): string {
  const mode = azureMode(call);
  const tool = AZURE_TOOLS.get(mode);
  if (tool) return `Log in to Azure again:\n  ${tool.logIn}`;
  return /^(?:spn|msi|workloadidentity|azurepipelines)$/.test(mode)
    ? `In the mode ${mode} nobody logs in: check the identity that it is given, and whether its secret has expired.`
    : 'Drop its cached login, so that the next run asks you to log in (in older versions, remove-tokens):\n  kubelogin remove-cache-dir';
}

function azureUnattended({ args, variable, command }: Call): string {
  const signs = [
    ['workloadidentity', 'AZURE_FEDERATED_TOKEN_FILE'],
    ['spn', 'AAD_SERVICE_PRINCIPAL_CLIENT_SECRET'],
    ['spn', 'AZURE_CLIENT_SECRET'],
  ] as const;
  const [mode = 'azurecli', sign] = signs.find(([, name]) => variable(name)) ?? [];
  const which = sign
    ? `Since ${sign} is set, choose ${mode}`
    : 'After az login, choose azurecli (others are spn, msi and workloadidentity)';
  // convert-kubeconfig reads a flag of the stanza only if its value is an argument of its own.
  const joined = args.filter((arg) => /^--(?:(?:server|client|tenant)-id|environment)=/.test(arg));
  return `A job needs another login mode. ${which}:\n${command('kubelogin', 'convert-kubeconfig', `--login=${mode}`, ...joined)}`;
}

const KNOWN_PLUGINS: readonly KnownPlugin[] = [
  {
    name: 'aws',
    title: 'the AWS CLI',
    install: 'Install version 2 of the AWS CLI from https://aws.amazon.com/cli/, or:\n  brew install awscli',
    account: awsAccount,
    logIn: awsLogIn,
    prompts: 'terminal',
  },
  {
    name: 'aws-iam-authenticator',
    title: 'aws-iam-authenticator',
    install:
      'Install it from https://github.com/kubernetes-sigs/aws-iam-authenticator, or:\n  brew install aws-iam-authenticator',
    account: awsAccount,
    logIn: awsLogIn,
    prompts: 'terminal',
  },
  {
    name: 'gke-gcloud-auth-plugin',
    title: "GKE's plugin",
    install:
      'Install it with gcloud, or where that came from apt or dnf as the package google-cloud-cli-gke-gcloud-auth-plugin:\n  gcloud components install gke-gcloud-auth-plugin',
    logIn: ({ args }) =>
      `Log in to Google Cloud again:\n  gcloud auth ${args.includes('--use_application_default_credentials') ? 'application-default ' : ''}login`,
    needs: ({ args }) =>
      args.includes('--use_application_default_credentials')
        ? undefined
        : { name: 'gcloud', install: 'Install the Google Cloud CLI from https://cloud.google.com/sdk/docs/install.' },
    account: googleAccount,
    prompts: 'never',
  },
  {
    ...OIDC,
    name: 'kubelogin',
    when: isOidc,
    logIn: () => oidcLogIn('kubelogin'),
    install:
      "Install the kubelogin of https://github.com/int128/kubelogin, which is not Azure's, or:\n  brew install kubelogin",
  },
  { ...OIDC, ...OIDC_PLUGIN },
  {
    ...OIDC,
    name: 'kubectl',
    when: ({ args }) => args[0] === 'oidc-login',
    install:
      'Install kubectl from https://kubernetes.io/docs/tasks/tools/, and then its plugin:\n  kubectl krew install oidc-login',
    needs: () => OIDC_PLUGIN,
  },
  {
    name: 'kubelogin',
    title: "Azure's kubelogin",
    install: "Install Azure's kubelogin:\n  az aks install-cli",
    account: azureAccount,
    logIn: azureLogIn,
    unattended: azureUnattended,
    needs: (call) => AZURE_TOOLS.get(azureMode(call)),
  },
  {
    name: 'doctl',
    title: "DigitalOcean's CLI",
    install: 'Install it from https://github.com/digitalocean/doctl, or:\n  brew install doctl',
    account: digitalOceanAccount,
    logIn: doctlLogIn,
  },
  {
    name: 'oci',
    title: "Oracle Cloud's CLI",
    install: 'Install it from https://github.com/oracle/oci-cli, or:\n  brew install oci-cli',
    account: oracleAccount,
    logIn: ({ flag, variable, command }) =>
      `Start a new session (with an API key, use oci setup config):\n${command('oci', 'session', 'authenticate', withFlag('--profile-name', flag('--profile') ?? variable('OCI_CLI_PROFILE')))}`,
  },
  {
    name: 'tsh',
    title: "Teleport's client",
    install: 'Install tsh, in the version of your Teleport cluster, from https://goteleport.com/download.',
    account: teleportAccount,
    logIn: ({ flag, command }) =>
      `Log in to Teleport again:\n${command('tsh', 'login', withFlag('--proxy', flag('--proxy')))}`,
  },
  {
    name: 'rancher',
    title: "Rancher's CLI",
    install: 'Install it from https://github.com/rancher/cli/releases, or:\n  brew install rancher-cli',
    account: rancherAccount,
    logIn: () => 'Drop its cached tokens, so that the next run asks you to log in:\n  rancher token delete all',
  },
];

function findPlugin(call: Call): KnownPlugin | undefined {
  return KNOWN_PLUGINS.find(({ name, when }) => name === call.program && (when?.(call) ?? true));
}

/** What chooses the identity of a stanza's program, and where it keeps its login. */
export function accountOf(spec: ExecSpec, host: Host): AccountFacts {
  const call = callOf(spec, host);
  const account = findPlugin(call)?.account({ ...host, env: stanzaEnv(spec, host) }, call.flag);
  return account ?? { variables: 'all', settings: [], stores: [] };
}

export type PluginAdvice = Omit<KnownPlugin, 'when' | 'account' | 'logIn' | 'needs' | 'unattended'> & {
  readonly unattended?: string;
  readonly logIn: string;
  readonly needs?: InstallableProgram;
};

/** What is known of the plugin that a kubeconfig calls, if it is a common one. */
export function adviceFor(spec: ExecSpec, host: CallHost): PluginAdvice | undefined {
  const call = callOf(spec, host);
  const plugin = findPlugin(call);
  const needs = plugin?.needs?.(call);
  const here = (install: string): string =>
    host.platform === 'win32' ? install.replace(/, or:\n {2}brew .*/, '.') : install;
  return (
    plugin && {
      ...plugin,
      install: here(plugin.install),
      logIn: plugin.logIn(call),
      unattended: plugin.unattended?.(call),
      needs: needs && { name: needs.name, install: here(needs.install) },
    }
  );
}

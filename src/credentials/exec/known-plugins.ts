import { envOf, type Host } from '../../core/host.js';
import { shellCommand } from '../../core/text.js';
import type { ExecSpec } from '../../kubeconfig/target.js';

/** How a kubeconfig calls its plugin. */
interface Call {
  readonly args: readonly string[];
  /** Ask these two for no value that may be secret. */
  readonly flag: (name: string) => string | undefined;
  readonly variable: (name: string) => string | undefined;
}

export interface Program {
  readonly name: string;
  /** A sentence, and commands on lines that start with two spaces. */
  readonly install: string;
}

export interface KnownPlugin extends Program {
  /** Which product's plugin it is. */
  readonly title: string;
  /** Tells programs of one name apart. */
  readonly when?: (call: Call) => boolean;
  readonly logIn: (call: Call) => string;
  /** A second program that it runs. */
  readonly needs?: (call: Call) => Program | undefined;
  /** `never` opens no browser and asks nothing; `terminal` may ask there. Any other may do both. */
  readonly prompts?: 'never' | 'terminal';
}

const withFlag = (flag: string, value: string | undefined): string =>
  value ? ` ${shellCommand(`${flag}=${value}`)}` : '';
const isOidc = ({ flag }: Call): boolean => flag('--oidc-issuer-url') !== undefined;
const azureMode = ({ flag, variable }: Call): string =>
  variable('AAD_LOGIN_METHOD') ?? flag('--login') ?? flag('-l') ?? '';

const awsLogIn = ({ flag, variable }: Call): string => {
  const profile = withFlag('--profile', flag('--profile') ?? variable('AWS_PROFILE'));
  return `Log in to AWS again (without SSO, use aws configure), and see who you are:\n  aws sso login${profile}\n  aws sts get-caller-identity${profile}`;
};
const oidcLogIn = (command: string): string =>
  `Drop its cached login, so that the next run opens your browser:\n  ${command} clean`;
const OIDC_PLUGIN = {
  name: 'kubectl-oidc_login',
  install: 'Install it with krew, and have ~/.krew/bin on PATH:\n  kubectl krew install oidc-login',
};
const OIDC = { title: 'OIDC kubelogin (int128/kubelogin)', logIn: (): string => oidcLogIn('kubectl oidc-login') };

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

const KNOWN_PLUGINS: readonly KnownPlugin[] = [
  {
    name: 'aws',
    title: 'the AWS CLI',
    install: 'Install version 2 of the AWS CLI from https://aws.amazon.com/cli/, or:\n  brew install awscli',
    logIn: awsLogIn,
    prompts: 'terminal',
  },
  {
    name: 'aws-iam-authenticator',
    title: 'aws-iam-authenticator',
    install:
      'Install it from https://github.com/kubernetes-sigs/aws-iam-authenticator, or:\n  brew install aws-iam-authenticator',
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
    prompts: 'never',
  },
  {
    ...OIDC,
    name: 'kubelogin',
    when: isOidc,
    logIn: () => oidcLogIn('kubelogin'),
    install:
      "Install the kubelogin of https://github.com/int128/kubelogin, which is not Azure's:\n  brew install kubelogin",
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
    install: "Install Azure's kubelogin, with one of:\n  az aks install-cli\n  brew install Azure/kubelogin/kubelogin",
    logIn: azureLogIn,
    needs: (call) => AZURE_TOOLS.get(azureMode(call)),
  },
  {
    name: 'doctl',
    title: "DigitalOcean's CLI",
    install: 'Install it from https://github.com/digitalocean/doctl, or:\n  brew install doctl',
    logIn: ({ flag }) => `Log in to DigitalOcean again:\n  doctl auth init${withFlag('--context', flag('--context'))}`,
  },
  {
    name: 'oci',
    title: "Oracle Cloud's CLI",
    install: 'Install it from https://github.com/oracle/oci-cli, or:\n  brew install oci-cli',
    logIn: ({ flag, variable }) =>
      `Start a new session (with an API key, use oci setup config):\n  oci session authenticate${withFlag('--profile-name', flag('--profile') ?? variable('OCI_CLI_PROFILE'))}`,
  },
  {
    name: 'tsh',
    title: "Teleport's client",
    install: 'Install tsh, in the version of your Teleport cluster, from https://goteleport.com/download.',
    logIn: ({ flag }) => `Log in to Teleport again:\n  tsh login${withFlag('--proxy', flag('--proxy'))}`,
  },
  {
    name: 'rancher',
    title: "Rancher's CLI",
    install: 'Install it from https://github.com/rancher/cli/releases, or:\n  brew install rancher-cli',
    logIn: () => 'Drop its cached tokens, so that the next run asks you to log in:\n  rancher token delete all',
  },
];

/** A command without its folder and Windows extension, whichever system wrote it. */
export function programName(command: string): string {
  return command.replace(/^.*[\\/]/s, '').replace(/\.(?:exe|cmd|bat)$/i, '');
}

export type PluginAdvice = Omit<KnownPlugin, 'when' | 'logIn' | 'needs'> & {
  readonly logIn: string;
  readonly needs?: Program;
};

/** What is known of the plugin that a kubeconfig calls, if it is a common one. */
export function adviceFor(spec: ExecSpec, host: Pick<Host, 'env' | 'platform'>): PluginAdvice | undefined {
  const args = spec.args.map((arg) => arg.reveal());
  const call: Call = {
    args,
    flag: (name) =>
      args.find((arg) => arg.startsWith(`${name}=`))?.slice(name.length + 1) ??
      (args.includes(name) ? args[args.indexOf(name) + 1] : undefined),
    variable: (name) => spec.env.findLast((entry) => entry.name === name)?.value.reveal() ?? envOf(host, name),
  };
  const plugin = KNOWN_PLUGINS.find(({ name, when }) => name === programName(spec.command) && (when?.(call) ?? true));
  return plugin && { ...plugin, logIn: plugin.logIn(call), needs: plugin.needs?.(call) };
}

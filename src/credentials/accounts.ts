// Where each vendor's tools keep the choice of an account and its login. A plugin and the built-in login that does its
// work share an entry. Nothing here opens a file.
import { envOf, type Host, pathsOf } from '../core/host.js';
import type { LoginFacts } from './method.js';
import { expandPath } from './plugin-flags.js';

export type AccountFacts = Pick<LoginFacts, 'variables' | 'settings' | 'stores'>;

/** The value of the first of these flags that the program is given. */
type Flag = (...names: readonly string[]) => string | undefined;

export type DescribeAccount = (host: Host, flag?: Flag) => AccountFacts;

const HOME = /^(?:HOME|USERPROFILE|HOMEDRIVE|HOMEPATH|(?:LOCAL)?APPDATA|XDG_(?:CONFIG|CACHE|DATA|STATE)_HOME)$/;
const COSMETIC = /_(?:PAGER|AUTO_PROMPT|DEFAULT_OUTPUT|ACTIVITY_MODE)$/;

/** A login that nothing outside the kubeconfig can change. */
export const NO_ACCOUNT: AccountFacts = { variables: 'none', settings: [], stores: [] };

export function isHomeVariable(name: string): boolean {
  return HOME.test(name);
}

/** These variables, and those that move the home folder. */
export function variablesLike(...own: readonly (RegExp | string | undefined)[]): (name: string) => boolean {
  const matches = (name: string): boolean =>
    own.some((each) => (each instanceof RegExp ? each.test(name) : each === name));
  return (name) => isHomeVariable(name) || (matches(name) && !COSMETIC.test(name));
}

/** The absolute form of each path that is given. */
export function pathsGiven(host: Host, ...paths: readonly (string | undefined)[]): string[] {
  return paths.flatMap((path) => (path ? [expandPath(path, host)] : []));
}

function pathsInVariables(host: Host, ...names: readonly string[]): string[] {
  return pathsGiven(host, ...names.map((name) => envOf(host, name)));
}

function inside(host: Host, folder: string, ...names: readonly string[]): string[] {
  return names.map((name) => pathsOf(host).join(expandPath(folder, host), name));
}

export const awsAccount: DescribeAccount = (host) => {
  const settings = pathsGiven(
    host,
    envOf(host, 'AWS_CONFIG_FILE') ?? '~/.aws/config',
    envOf(host, 'AWS_SHARED_CREDENTIALS_FILE') ?? '~/.aws/credentials',
  );
  const named = ['AWS_WEB_IDENTITY_TOKEN_FILE', 'AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE', 'AWS_LOGIN_CACHE_DIRECTORY'];
  return {
    // The last three are read by the programs that a credential_process usually runs.
    variables: variablesLike(/^(?:AWS|BOTO|KUBERNETES_AWS_AUTHENTICATOR|VAULT|SAML2AWS|OP)_/, 'DEFAULT_ROLE'),
    settings,
    stores: [
      ...pathsGiven(host, '~/.aws', '~/.kube/cache/aws-iam-authenticator'),
      ...settings,
      ...pathsInVariables(host, ...named),
    ],
  };
};

function usualGcloudFolder(host: Host): string {
  return `${(host.platform === 'win32' && envOf(host, 'APPDATA')) || '~/.config'}/gcloud`;
}

/** Where GKE's plugin and the built-in login look for Google's default credentials. CLOUDSDK_CONFIG does not move it. */
export function locateDefaultCredentials(host: Host): string {
  return expandPath(`${usualGcloudFolder(host)}/application_default_credentials.json`, host);
}

export const googleAccount: DescribeAccount = (host) => {
  const moved = envOf(host, 'CLOUDSDK_CONFIG');
  const folder = moved ?? usualGcloudFolder(host);
  const unmoved = moved ? [locateDefaultCredentials(host)] : [];
  const named = pathsInVariables(
    host,
    'GOOGLE_APPLICATION_CREDENTIALS',
    'CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE',
    'CLOUDSDK_AUTH_ACCESS_TOKEN_FILE',
  );
  return {
    variables: variablesLike(/^(?:CLOUDSDK|GOOGLE|GCLOUD|GCE)_/),
    settings: [
      ...inside(host, folder, 'active_config', 'configurations', 'application_default_credentials.json'),
      ...unmoved,
      ...named,
    ],
    stores: [...pathsGiven(host, folder, '~/.kube/gke_gcloud_auth_plugin_cache'), ...unmoved, ...named],
  };
};

export const azureAccount: DescribeAccount = (host, flag) => {
  const az = envOf(host, 'AZURE_CONFIG_DIR') ?? '~/.azure';
  const azd = envOf(host, 'AZD_CONFIG_DIR') ?? '~/.azd';
  const cache = flag?.('--cache-dir', '--token-cache-dir') ?? envOf(host, 'KUBECACHEDIR') ?? '~/.kube/cache/kubelogin';
  const named = [
    'AZURE_FEDERATED_TOKEN_FILE',
    'AZURE_CLIENT_CERTIFICATE_PATH',
    'AAD_SERVICE_PRINCIPAL_CLIENT_CERTIFICATE',
    'ARM_CLIENT_CERTIFICATE_PATH',
  ];
  return {
    variables: variablesLike(
      /^(?:AAD|AZURE|AZURESUBSCRIPTION|AZD|ARM|ACTIONS_ID_TOKEN|IDENTITY|MSI)_/,
      /^(?:KUBECACHEDIR|SYSTEM_ACCESSTOKEN|SYSTEM_OIDCREQUESTURI)$/,
    ),
    settings: [...inside(host, az, 'azureProfile.json'), ...inside(host, azd, 'auth.json'), ...pathsGiven(host, cache)],
    stores: [
      ...pathsGiven(host, az, azd, cache, '~/.IdentityService'),
      ...pathsGiven(host, flag?.('--client-certificate'), flag?.('--federated-token-file')),
      ...pathsInVariables(host, ...named),
    ],
  };
};

/** int128/kubelogin. Who has logged in is recorded only in its cache. */
export const kubeloginAccount: DescribeAccount = (host, flag) => {
  const usual = `${envOf(host, 'KUBECACHEDIR') ?? '~/.kube/cache'}/oidc-login`;
  const cache = pathsGiven(host, flag?.('--token-cache-dir') ?? usual);
  return { variables: variablesLike('KUBECACHEDIR'), settings: cache, stores: cache };
};

/** As Go's os.UserConfigDir. */
function userConfigFolder(host: Host): string {
  if (host.platform === 'darwin') return '~/Library/Application Support';
  return envOf(host, host.platform === 'win32' ? 'APPDATA' : 'XDG_CONFIG_HOME') ?? '~/.config';
}

export const digitalOceanAccount: DescribeAccount = (host, flag) => {
  const folder = `${userConfigFolder(host)}/doctl`;
  const settings = pathsGiven(
    host,
    flag?.('--config', '-c') ?? envOf(host, 'DIGITALOCEAN_CONFIG') ?? `${folder}/config.yaml`,
  );
  return { variables: variablesLike(/^DIGITALOCEAN_/), settings, stores: [...pathsGiven(host, folder), ...settings] };
};

export const oracleAccount: DescribeAccount = (host, flag) => {
  const settings = pathsGiven(
    host,
    flag?.('--config-file') ?? envOf(host, 'OCI_CLI_CONFIG_FILE') ?? '~/.oci/config',
    flag?.('--cli-rc-file') ?? envOf(host, 'OCI_CLI_RC_FILE') ?? '~/.oci/oci_cli_rc',
  );
  const named = pathsInVariables(host, 'OCI_CLI_KEY_FILE', 'OCI_CLI_SECURITY_TOKEN_FILE');
  return {
    variables: variablesLike(/^OCI_/),
    settings,
    stores: [...pathsGiven(host, '~/.oci'), ...settings, ...named],
  };
};

/** The folder holds `current-profile`, and a profile for each proxy that names its user. */
export const teleportAccount: DescribeAccount = (host, flag) => {
  const identity = flag?.('--identity', '-i') ?? envOf(host, 'TELEPORT_IDENTITY_FILE');
  const paths = pathsGiven(host, envOf(host, 'TELEPORT_HOME') ?? '~/.tsh', identity);
  return { variables: variablesLike(/^TELEPORT_/), settings: paths, stores: paths };
};

export const rancherAccount: DescribeAccount = (host, flag) => {
  const folder = flag?.('--config', '-c') ?? envOf(host, 'RANCHER_CONFIG_DIR') ?? '~/.rancher';
  return {
    variables: variablesLike(/^RANCHER_/),
    settings: inside(host, folder, 'cli2.json'),
    stores: pathsGiven(host, folder),
  };
};

// Tokens for AKS: access tokens of Microsoft Entra ID. This file reads the command lines that ask for one, identity.ts
// lays the variables over them, and token.ts gets it.
import { usageError } from '../../core/error.js';
import { Secret } from '../../core/secret.js';
import { expectWords, parseFlags } from '../plugin-flags.js';

export type AksLogin = 'spn' | 'workloadidentity' | 'msi';

/** Each is the flag of Azure's kubelogin with that name. One that is left out comes from its `AZURE_` variable. */
export interface AksIdentity {
  /** By default the application that all AKS clusters share. */
  readonly serverId?: string;
  /** A service principal, a workload identity or a managed identity. By default it follows from the other settings. */
  readonly login?: AksLogin;
  readonly tenantId?: string;
  readonly clientId?: string;
  readonly clientSecret?: string;
  /** The path of a PEM file with the certificate and its key, or of a PFX file. */
  readonly clientCertificate?: string;
  readonly clientCertificatePassword?: string;
  readonly federatedTokenFile?: string;
  /** Chooses among managed identities, if there is no `clientId`. */
  readonly identityResourceId?: string;
  /** `AzurePublicCloud`, `AzureUSGovernmentCloud` or `AzureChinaCloud`. */
  readonly environment?: string;
  readonly authorityHost?: string;
}

export type AksField = keyof AksIdentity;

export interface AksSettings {
  readonly given: Readonly<Partial<Record<AksField, Secret>>>;
  /** Whether variables replace what is given, as in kubelogin, or only add to it. */
  readonly variables: 'replace' | 'add' | 'ignore';
  readonly usesTerraformNames?: boolean;
  /** kubelogin's default is a person's login, so a stanza that was written for it must choose another. */
  readonly isKubelogin?: boolean;
}

export const AKS_SERVER_ID = '6dae42f8-4368-4678-94ff-3960e28e3630';

export const AKS_FLAGS = {
  'aks-server-id': ['id', 'make a token for AKS; see the example for the usual id'],
  login: ['method', 'spn, workloadidentity or msi (default: by the AZURE_ variables that are set)'],
  'tenant-id': ['id', 'the Entra tenant'],
  'client-id': ['id', 'the application or the managed identity'],
  'client-certificate': ['file', "the service principal's certificate and key, as PEM or PFX"],
  // The rest of kubelogin's flags. A secret belongs in its variable, since ps shows arguments.
  'client-secret': ['value'],
  'client-certificate-password': ['value'],
  'federated-token-file': ['file'],
  'identity-resource-id': ['id'],
  environment: ['name'],
  'authority-host': ['url'],
  'use-azurerm-env-vars': [''],
  'disable-environment-override': [''],
} as const;

/** None of these can change the identity of a program. */
const WITHOUT_EFFECT = {
  'disable-instance-discovery': [''],
  'cache-dir': ['dir'],
  'token-cache-dir': ['dir'],
  timeout: ['duration'],
  verbose: [''],
} as const;

const ALIASES = {
  '--server-id': 'aks-server-id',
  '-l': 'login',
  '-t': 'tenant-id',
  '-e': 'environment',
  '-v': 'verbose',
} as const;

const AKS_FIELDS = {
  serverId: 'aks-server-id',
  login: 'login',
  tenantId: 'tenant-id',
  clientId: 'client-id',
  clientSecret: 'client-secret',
  clientCertificate: 'client-certificate',
  clientCertificatePassword: 'client-certificate-password',
  federatedTokenFile: 'federated-token-file',
  identityResourceId: 'identity-resource-id',
  environment: 'environment',
  authorityHost: 'authority-host',
} as const satisfies Record<AksField, keyof typeof AKS_FLAGS>;

export const FIELD_NAMES = Object.keys(AKS_FIELDS) as readonly AksField[];

/** Some values are secret, so none is printable. */
export function collectGiven(valueOf: (field: AksField) => string | undefined): AksSettings['given'] {
  const entries = FIELD_NAMES.map((field) => [field, valueOf(field)] as const);
  return Object.fromEntries(entries.flatMap(([field, value]) => (value ? [[field, new Secret(value)]] : [])));
}

/** The arguments that follow `kubecred get-token` or `kubelogin get-token`. */
export function parseAksArgs(args: readonly string[]): AksSettings {
  const flags = parseFlags(args, { ...AKS_FLAGS, ...WITHOUT_EFFECT }, ALIASES);
  expectWords(flags, '');
  if (!flags.text('aks-server-id')) throw usageError('the server id is empty', `It is usually ${AKS_SERVER_ID}.`);
  return {
    given: collectGiven((field) => flags.text(AKS_FIELDS[field])),
    variables: flags.isOn('disable-environment-override') ? 'ignore' : 'replace',
    usesTerraformNames: flags.isOn('use-azurerm-env-vars'),
    isKubelogin: args.some((arg) => /^--server-id(?:=|$)/.test(arg)),
  };
}

/** Nothing if an argument would hold a secret. kubelogin's own arguments then do as well. */
export function formatAksArgs({ given, variables, usesTerraformNames }: AksSettings): string[] | undefined {
  if (given.clientSecret ?? given.clientCertificatePassword) return undefined;
  return [
    ...FIELD_NAMES.flatMap((field) => (given[field] ? `--${AKS_FIELDS[field]}=${given[field].reveal()}` : [])),
    ...(usesTerraformNames ? ['--use-azurerm-env-vars'] : []),
    ...(variables === 'ignore' ? ['--disable-environment-override'] : []),
  ];
}

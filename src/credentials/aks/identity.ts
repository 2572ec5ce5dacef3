// Which identity the flags and the variables choose, by the rules of pkg/internal/token/options.go in Azure's kubelogin.
import { KubecredError } from '../../core/error.js';
import { envOf, type Host } from '../../core/host.js';
import { quote } from '../../core/text.js';
import { AKS_SERVER_ID, type AksField, type AksLogin, type AksSettings, FIELD_NAMES } from './settings.js';

type Values = Readonly<Partial<Record<AksField, string>>>;

export type AzureIdentity = Values & { readonly login: AksLogin; readonly serverId: string };

/** The first that is set counts, even if it is empty. */
const VARIABLES: Readonly<Partial<Record<AksField, readonly string[]>>> = {
  login: ['AAD_LOGIN_METHOD'],
  tenantId: ['AZURE_TENANT_ID'],
  clientId: ['AZURE_CLIENT_ID', 'AAD_SERVICE_PRINCIPAL_CLIENT_ID'],
  clientSecret: ['AZURE_CLIENT_SECRET', 'AAD_SERVICE_PRINCIPAL_CLIENT_SECRET'],
  clientCertificate: ['AZURE_CLIENT_CERTIFICATE_PATH', 'AAD_SERVICE_PRINCIPAL_CLIENT_CERTIFICATE'],
  clientCertificatePassword: ['AZURE_CLIENT_CERTIFICATE_PASSWORD', 'AAD_SERVICE_PRINCIPAL_CLIENT_CERTIFICATE_PASSWORD'],
  federatedTokenFile: ['AZURE_FEDERATED_TOKEN_FILE'],
  authorityHost: ['AZURE_AUTHORITY_HOST'],
};

const TERRAFORM_VARIABLES: typeof VARIABLES = {
  tenantId: ['ARM_TENANT_ID'],
  clientId: ['ARM_CLIENT_ID'],
  clientSecret: ['ARM_CLIENT_SECRET'],
  clientCertificate: ['ARM_CLIENT_CERTIFICATE_PATH'],
  clientCertificatePassword: ['ARM_CLIENT_CERTIFICATE_PASSWORD'],
};

const PROOFS = ['clientSecret', 'clientCertificate', 'federatedTokenFile'] as const;

export function isInGitHubActions(host: Host): boolean {
  return Boolean(envOf(host, 'ACTIONS_ID_TOKEN_REQUEST_URL') && envOf(host, 'ACTIONS_ID_TOKEN_REQUEST_TOKEN'));
}

/** The variables that count for each field. `login` is the method that was asked for, if any. */
function variablesFor({ given, variables, usesTerraformNames }: AksSettings, login?: string): typeof VARIABLES {
  if (variables === 'ignore') return {};
  if (variables === 'add') {
    // What proves the identity is never part option and part variable.
    const hasProof = PROOFS.some((field) => given[field]);
    const shadowed = [...(hasProof ? ['login', ...PROOFS] : []), ...(given.environment ? ['authorityHost'] : [])];
    return Object.fromEntries(Object.entries(VARIABLES).filter(([field]) => !shadowed.includes(field)));
  }
  const isWorkload = login === 'workloadidentity';
  const names = { ...VARIABLES, ...(usesTerraformNames && TERRAFORM_VARIABLES) };
  return {
    ...names,
    clientId: [...(isWorkload ? ['AZURE_CLIENT_ID'] : []), ...(names.clientId ?? [])],
    authorityHost: isWorkload || !login ? names.authorityHost : [],
  };
}

function readValues(settings: AksSettings, host: Host, login?: string): Values {
  const names = variablesFor(settings, login);
  const valueOf = (field: AksField): string | undefined => {
    const given = settings.given[field]?.reveal();
    const variable = names[field]
      ?.map((name) => envOf(host, name) ?? host.env[name])
      .find((each) => each !== undefined);
    return settings.variables === 'add' ? (given ?? variable) : (variable ?? given);
  };
  return Object.fromEntries(FIELD_NAMES.map((field) => [field, valueOf(field)]));
}

/** A tenant means an application. So one whose secret is missing never becomes the identity of the machine. */
function inferLogin(values: Values, host: Host): AksLogin {
  if (values.clientSecret || values.clientCertificate) return 'spn';
  if (values.federatedTokenFile || (values.tenantId && isInGitHubActions(host))) return 'workloadidentity';
  const isApplication = values.tenantId !== undefined || PROOFS.some((field) => values[field] !== undefined);
  return isApplication ? 'spn' : 'msi';
}

export function resolveAzureIdentity(settings: AksSettings, host: Host): AzureIdentity {
  const asked = readValues(settings, host).login ?? (settings.isKubelogin ? 'devicecode' : undefined);
  const values = readValues(settings, host, asked);
  const login = asked ?? inferLogin(values, host);
  if (login === 'spn' || login === 'workloadidentity' || login === 'msi') {
    return { ...values, login, serverId: values.serverId ?? AKS_SERVER_ID };
  }
  throw new KubecredError('cloud-unsupported', `the login method ${quote(login)} needs Azure's own programs`, {
    fix: "Install Azure's kubelogin. A program can use the method spn, workloadidentity or msi.",
  });
}

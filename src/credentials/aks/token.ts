import { createHash, randomUUID } from 'node:crypto';
import * as v from 'valibot';
import { KubecredError } from '../../core/error.js';
import { envOf } from '../../core/host.js';
import { quote } from '../../core/text.js';
import { addressOf, isLoopback } from '../../transport/address.js';
import { type CloudContext, invalidError, readCredentialFile } from '../cloud/context.js';
import { type CloudToken, requestAccessToken, signJwt } from '../cloud/oauth.js';
import { askCloudFor } from '../cloud/service.js';
import { type SharedPools, withSharedPools } from '../http.js';
import { loadAzureCertificate } from './certificate.js';
import { type AzureIdentity, isInGitHubActions, resolveAzureIdentity } from './identity.js';
import { fromManagedIdentity } from './managed-identity.js';
import type { AksSettings } from './settings.js';

type Fields = Readonly<Record<string, string>>;

/** The fields of the form that prove who the client is, given the address that they are sent to. */
type Proof = (tokenEndpoint: string) => Fields | Promise<Fields>;

const service = 'Microsoft Entra ID';

/** Any other name means the public cloud, as in kubelogin. */
const AUTHORITIES: Readonly<Record<string, string>> = {
  AZUREUSGOVERNMENT: 'https://login.microsoftonline.us/',
  AZUREUSGOVERNMENTCLOUD: 'https://login.microsoftonline.us/',
  AZURECHINACLOUD: 'https://login.chinacloudapi.cn/',
};

function missingError(what: string, fix: string): KubecredError {
  return new KubecredError('cloud-credentials-missing', `the Azure identity has no ${what}`, {
    evidence: ['A variable that is set but empty counts as a value'],
    fix,
  });
}

function assertion(token: string): Fields {
  const type = 'urn:ietf:params:oauth:client-assertion-type:jwt-bearer';
  return { client_assertion_type: type, client_assertion: token, client_info: '1' };
}

async function loadPrincipalProof(identity: AzureIdentity, { host }: CloudContext): Promise<Proof> {
  const { clientId, clientSecret, clientCertificate, clientCertificatePassword = '' } = identity;
  if (!clientCertificate) {
    if (clientSecret) return () => ({ client_secret: clientSecret });
    const fix =
      'Set AZURE_CLIENT_SECRET, AZURE_CLIENT_CERTIFICATE_PATH or AZURE_FEDERATED_TOKEN_FILE. In GitHub Actions, give the job "permissions: id-token: write". For a managed identity, choose the login method msi.';
    throw missingError('secret or certificate', fix);
  }
  const { certificate, key } = await loadAzureCertificate(clientCertificate, clientCertificatePassword, host);
  // MSAL for Go writes the thumbprint in standard base64.
  const thumbprint = createHash('sha256').update(certificate.raw).digest('base64');
  const header = {
    alg: 'PS256',
    typ: 'JWT',
    x5c: [certificate.raw.toString('base64')],
    'x5t#S256': thumbprint,
  } as const;
  return (aud) => {
    const nbf = Math.floor(host.clock.now() / 1000);
    return assertion(
      signJwt(header, { aud, iss: clientId, sub: clientId, jti: randomUUID(), nbf, exp: nbf + 600 }, key),
    );
  };
}

async function loadWorkloadProof(
  identity: AzureIdentity,
  settings: AksSettings,
  context: CloudContext,
): Promise<Proof> {
  const { host } = context;
  const fix =
    'In a pod, use Azure Workload Identity, which sets AZURE_FEDERATED_TOKEN_FILE. In GitHub Actions, give the job "permissions: id-token: write".';
  // For kubelogin the job's token comes before any file. A file that a program names is the one that it means.
  const isNamed = settings.variables === 'add' && settings.given.federatedTokenFile;
  if (isNamed || !isInGitHubActions(host)) {
    if (!identity.federatedTokenFile) throw missingError('federated token', fix);
    const token = await readCredentialFile('the federated token', identity.federatedTokenFile, fix, host);
    return () => assertion(token);
  }
  const request = {
    service: 'GitHub Actions',
    url: envOf(host, 'ACTIONS_ID_TOKEN_REQUEST_URL') ?? '',
    query: { audience: 'api://AzureADTokenExchange' },
    headers: { authorization: `bearer ${envOf(host, 'ACTIONS_ID_TOKEN_REQUEST_TOKEN')}` },
    fix,
  };
  return async () => assertion((await askCloudFor(v.object({ value: v.string() }), request, context)).value);
}

function isPrivate(written: string): boolean {
  const url = URL.parse(written);
  return url !== null && (url.protocol === 'https:' || isLoopback(addressOf(url).hostname));
}

async function findTokenEndpoint(
  identity: AzureIdentity,
  tenant: string,
  pools: SharedPools,
  context: CloudContext,
): Promise<string> {
  const usual = AUTHORITIES[identity.environment?.toUpperCase() ?? ''] ?? 'https://login.microsoftonline.com/';
  const authority = identity.authorityHost || usual;
  if (!isPrivate(authority)) throw invalidError('the authority host is not an https URL', `Write it like ${usual}.`);
  if (!/^[a-z\d][a-z\d.-]*$/i.test(tenant)) {
    throw invalidError('the tenant id is not valid', 'Write the id or the domain alone, with no quotes or spaces.');
  }
  const url = `${authority.replace(/\/$/, '')}/${tenant}/v2.0/.well-known/openid-configuration`;
  const schema = v.object({ token_endpoint: v.pipe(v.string(), v.check(isPrivate)) });
  const fix = `Check that the tenant ${quote(tenant)} exists in this Azure cloud.`;
  return (await askCloudFor(schema, { service, url, fix, pools }, context)).token_endpoint;
}

/** The client credentials grant, with the requests that MSAL makes for kubelogin. */
export async function createAksToken(settings: AksSettings, context: CloudContext): Promise<CloudToken> {
  const identity = resolveAzureIdentity(settings, context.host);
  const { login, tenantId, clientId } = identity;
  const resource = identity.serverId.replace(/\/+$/, '').replace(/\/\.default$/, '');
  if (login === 'msi') return fromManagedIdentity(identity, resource, context);
  if (!clientId) throw missingError('client id', 'Set AZURE_CLIENT_ID.');
  if (!tenantId) throw missingError('tenant id', 'Set AZURE_TENANT_ID.');
  const prove = await (login === 'spn'
    ? loadPrincipalProof(identity, context)
    : loadWorkloadProof(identity, settings, context));
  const credential =
    login === 'spn' ? 'a secret or certificate that has not expired' : 'a federated credential for this token';
  const fix = `Check that the application ${quote(clientId)} is in this tenant, and has ${credential}.`;
  return withSharedPools(async (pools) => {
    const url = await findTokenEndpoint(identity, tenantId, pools, context);
    const form = {
      grant_type: 'client_credentials',
      client_id: clientId,
      scope: `${resource}/.default openid offline_access profile`,
      ...(await prove(url)),
    };
    return requestAccessToken({ service, url, form, fix, pools }, context);
  });
}

// Each Azure service has its own endpoint for managed identities. The variables choose one, as in
// managed_identity_client.go of the Azure SDK for Go.
import { KubecredError } from '../../core/error.js';
import { envOf, type Host } from '../../core/host.js';
import { type CloudContext, invalidError } from '../cloud/context.js';
import { type CloudToken, requestAccessToken } from '../cloud/oauth.js';
import type { CloudRequest } from '../cloud/service.js';
import type { AzureIdentity } from './identity.js';

type Endpoint = Pick<CloudRequest, 'url' | 'headers' | 'query' | 'form'>;

function chooseEndpoint({ clientId, identityResourceId }: AzureIdentity, resource: string, host: Host): Endpoint {
  const [appService, secret] = [envOf(host, 'IDENTITY_ENDPOINT'), envOf(host, 'IDENTITY_HEADER')];
  const [older, olderSecret] = [envOf(host, 'MSI_ENDPOINT'), envOf(host, 'MSI_SECRET')];
  const [client_id, resourceId] = clientId ? [clientId] : [undefined, identityResourceId];
  if (appService && envOf(host, secret ? 'IDENTITY_SERVER_THUMBPRINT' : 'IMDS_ENDPOINT')) {
    const summary = `the managed identity of ${secret ? 'Service Fabric' : 'Azure Arc'} needs Azure's own programs`;
    throw new KubecredError('cloud-unsupported', summary, { fix: "Install Azure's kubelogin." });
  }
  if (appService && secret) {
    const query = { 'api-version': '2019-08-01', resource, client_id, mi_res_id: resourceId };
    return { url: appService, headers: { 'x-identity-header': secret }, query };
  }
  if (appService || !older) {
    const query = { 'api-version': '2018-02-01', resource, client_id, msi_res_id: resourceId };
    return { url: 'http://169.254.169.254/metadata/identity/oauth2/token', headers: { metadata: 'true' }, query };
  }
  if (resourceId || (client_id && !olderSecret)) {
    const summary = 'the endpoint in MSI_ENDPOINT cannot choose a managed identity by that id';
    throw invalidError(summary, 'Azure Machine Learning takes a client id, and Cloud Shell takes no id.');
  }
  if (!olderSecret) return { url: older, headers: { metadata: 'true' }, form: { resource } };
  const clientid = client_id ?? envOf(host, 'DEFAULT_IDENTITY_CLIENT_ID') ?? '';
  return { url: older, headers: { secret: olderSecret }, query: { 'api-version': '2017-09-01', resource, clientid } };
}

export function fromManagedIdentity(
  identity: AzureIdentity,
  resource: string,
  context: CloudContext,
): Promise<CloudToken> {
  const request = {
    service: "Azure's managed identity service",
    ...chooseEndpoint(identity, resource, context.host),
    fix: 'Check that the managed identity is assigned to this machine. If it has several, choose one with AZURE_CLIENT_ID.',
  };
  return requestAccessToken(request, context);
}

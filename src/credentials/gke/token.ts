// Google's application default credentials, in the order of google/default.go in golang/oauth2, which the real plugin
// uses. google-auth-library makes other requests: it ignores a file's token_uri, and follows CLOUDSDK_CONFIG.
import * as v from 'valibot';
import { ignoring, KubecredError } from '../../core/error.js';
import { isFile } from '../../core/files.js';
import { envOf } from '../../core/host.js';
import { Secret } from '../../core/secret.js';
import { locateDefaultCredentials } from '../accounts.js';
import { type CloudContext, invalidError } from '../cloud/context.js';
import { type CloudToken, requestAccessToken } from '../cloud/oauth.js';
import { askCloud, tokenSchema } from '../cloud/service.js';
import { loadCredentialsFile } from './file.js';
import { fromCredentials, SCOPES } from './grants.js';
import { type GkeSettings, needsGcloudError, TOKEN_VARIABLE } from './settings.js';

const METADATA_ADDRESS = '169.254.169.254';
const METADATA = {
  service: "Google's metadata server",
  headers: { 'metadata-flavor': 'Google' },
  isDirect: true,
  fix: 'Give the instance a service account, or check the Workload Identity of the pod.',
} as const;

/** Other clouds have a server at the same address, and other networks never answer there. */
async function findMetadataServer(context: CloudContext): Promise<string | undefined> {
  const named = envOf(context.host, 'GCE_METADATA_HOST');
  if (named || envOf(context.host, 'METADATA_SERVER_DETECTION') === 'none') return named;
  const probe = { ...METADATA, url: `http://${METADATA_ADDRESS}/`, timeout: 3000 };
  const reply = await askCloud(probe, context).catch(ignoring('cloud-unreachable', 'cloud-login-refused'));
  return reply?.headers['metadata-flavor'] === 'Google' ? METADATA_ADDRESS : undefined;
}

async function fromDefaultCredentials({ credentialsFile }: GkeSettings, context: CloudContext): Promise<CloudToken> {
  const { host } = context;
  const usual = locateDefaultCredentials(host);
  const file = credentialsFile ?? envOf(host, 'GOOGLE_APPLICATION_CREDENTIALS') ?? (isFile(usual) ? usual : undefined);
  if (file) return fromCredentials(await loadCredentialsFile(file, host), context);
  const server = await findMetadataServer(context);
  if (!server) {
    throw new KubecredError('cloud-credentials-missing', 'there are no Google credentials', {
      evidence: [`GOOGLE_APPLICATION_CREDENTIALS is not set, there is no ${usual}, and no metadata server was found`],
      fix: 'Set GOOGLE_APPLICATION_CREDENTIALS to a key or to the file of a workload identity federation, or run:\n  gcloud auth application-default login',
    });
  }
  const url = `http://${server}/computeMetadata/v1/instance/service-accounts/default/token`;
  return requestAccessToken({ ...METADATA, url, query: { scopes: SCOPES.join(',') } }, context);
}

export async function createGkeToken(settings: GkeSettings, context: CloudContext): Promise<CloudToken> {
  const readsVariable = settings.only !== 'default-credentials' && !settings.credentialsFile;
  const token = readsVariable ? envOf(context.host, TOKEN_VARIABLE)?.trim() : undefined;
  if (token === undefined) {
    if (settings.only === 'token-variable') throw needsGcloudError();
    return fromDefaultCredentials(settings, context);
  }
  if (v.is(tokenSchema, token)) return { token: new Secret(token) };
  throw invalidError(`${TOKEN_VARIABLE} is not a token`, 'Set it to the token alone, on one line.');
}

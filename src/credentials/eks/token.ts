// The format of pkg/token/token.go in aws-iam-authenticator: a presigned call of GetCallerIdentity, which the cluster
// makes to learn who signed it.
import { formatMoment } from '../../core/duration.js';
import { Secret } from '../../core/secret.js';
import { printable } from '../../core/text.js';
import type { CloudContext } from '../cloud/context.js';
import type { CloudToken } from '../cloud/oauth.js';
import { locateService } from './endpoints.js';
import { resolveIdentity } from './identity.js';
import { credentialsError, loadAwsContext } from './profiles.js';
import type { EksSettings } from './settings.js';
import { presignUrl } from './signature.js';

// STS accepts it for 15 minutes, whatever X-Amz-Expires says. The other tools keep a minute in reserve too.
const LIFE_MS = 14 * 60_000;

export async function createEksToken(settings: EksSettings, context: CloudContext): Promise<CloudToken> {
  const { host } = context;
  const aws = await loadAwsContext(settings, context);
  const { url, region } = locateService(aws, 'sts');
  const credentials = await resolveIdentity(aws);
  const now = host.clock.now();
  // An expiry that is not a date counts as none.
  const end = credentials.expiration?.getTime() || Infinity;
  if (end <= now) {
    const fix = "Get new AWS credentials. If they are new, set this machine's clock.";
    throw credentialsError(`the AWS credentials expired ${formatMoment(new Date(end), now)}`, fix);
  }
  const call = new URL('?Action=GetCallerIdentity&Version=2011-06-15&X-Amz-Expires=60', url);
  const request = { method: 'GET', url: call, region, headers: { 'x-k8s-aws-id': settings.cluster }, now } as const;
  const token = `k8s-aws-v1.${Buffer.from(await presignUrl(request, credentials)).toString('base64url')}`;
  const key = printable(credentials.accessKeyId.slice(-4));
  host.onEvent?.({ step: 'credential', message: `signed an EKS token for ${url.host} with the key ending in ${key}` });
  return { token: new Secret(token), expiresAt: new Date(Math.min(now + LIFE_MS, end)) };
}

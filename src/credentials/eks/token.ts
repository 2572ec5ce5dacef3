// The format of pkg/token/token.go in aws-iam-authenticator: a presigned call of GetCallerIdentity, which the cluster
// makes to learn who signed it.
import { formatMoment } from '../../core/duration.js';
import type { Host } from '../../core/host.js';
import { Secret } from '../../core/secret.js';
import { printable } from '../../core/text.js';
import { credentialsError } from './external.js';
import { resolveIdentity } from './identity.js';
import { loadAwsContext, type ProcessLimits } from './profiles.js';
import type { EksSettings } from './settings.js';
import { createSigner, locateSts } from './sts.js';

// STS accepts it for 15 minutes, whatever X-Amz-Expires says. The other tools keep a minute in reserve too.
const LIFE_MS = 14 * 60_000;

export async function createEksToken(
  settings: EksSettings,
  host: Host,
  signal: AbortSignal,
  limits: ProcessLimits = {},
): Promise<{ token: Secret; expiresAt: Date }> {
  const aws = await loadAwsContext(settings, host, signal, limits);
  const { url, region } = locateSts(aws);
  const credentials = await resolveIdentity(aws);
  const now = host.clock.now();
  // An expiry that is not a date counts as none.
  const end = credentials.expiration?.getTime() || Infinity;
  if (end <= now) {
    const fix = "Get new AWS credentials. If they are new, set this machine's clock.";
    throw credentialsError(`the AWS credentials expired ${formatMoment(new Date(end), now)}`, fix);
  }
  const request = {
    method: 'GET',
    protocol: url.protocol,
    hostname: url.hostname,
    path: url.pathname,
    query: { Action: 'GetCallerIdentity', Version: '2011-06-15' },
    headers: { host: url.host, 'x-k8s-aws-id': settings.cluster },
  };
  const signer = await createSigner(credentials, region);
  const { query = {} } = await signer.presign(request, { expiresIn: 60, signingDate: new Date(now) });
  const search = Object.entries(query).map(([name, value]) => `${name}=${encodeURIComponent(String(value))}`);
  const token = `k8s-aws-v1.${Buffer.from(`${url.origin}${url.pathname}?${search.join('&')}`).toString('base64url')}`;
  const key = printable(credentials.accessKeyId.slice(-4));
  host.onEvent?.({ step: 'credential', message: `signed an EKS token for ${url.host} with the key ending in ${key}` });
  return { token: new Secret(token), expiresAt: new Date(Math.min(now + LIFE_MS, end)) };
}

// A record before format 3 does not say whether it ever had a Link, and the controller cannot write to it. So one that
// has none is given a Link, and a mark on its consumers' Secrets tells a later deletion from that first time.
import { ignoring } from '../core/error.js';
import { type Cluster, ensureObject } from '../kube/objects.js';
import { FORMAT, isRecord } from './record.js';
import type { LinkOutcome } from './renew.js';
import { formatLinkResource } from './resource/format.js';
import { loadSecret, secretRef, updateSecret } from './secrets.js';
import type { Consumer, LinkSpec } from './spec.js';
import type { LinkSource } from './store.js';

const MARK = 'kubecred/has-link';

export async function isLinkDeleted(access: Cluster, { resource }: LinkSource, link: LinkSpec): Promise<boolean> {
  if (resource || !isRecord(link)) return false;
  if (link.version === FORMAT) return true;
  const secrets = await Promise.all(
    link.consumers.map((consumer) => loadSecret(access, secretRef(consumer)).catch(ignoring('forbidden'))),
  );
  return secrets.some((secret) => secret?.metadata.annotations?.[MARK]);
}

/** Puts the marked Secrets back into `found`. Their data stays as it is, so no consumer reloads. */
export async function adopt(
  access: Cluster,
  source: LinkSource,
  link: LinkSpec,
  found: Map<Consumer, LinkOutcome>,
): Promise<LinkSource> {
  // `link remove` deletes the Secrets, then the Link, and then the record.
  if (!isRecord(link) || link.version === FORMAT || found.size === 0) return source;
  const resource = source.resource ?? (await ensureObject({ ...access, created: [] }, formatLinkResource(link)));
  for (const [consumer, { published }] of found) {
    if (published.secret.metadata.annotations?.[MARK]) continue;
    const secret = await updateSecret(access, published.secret, { annotations: { [MARK]: 'true' }, data: {} });
    found.set(consumer, { published: { ...published, secret } });
  }
  return { ...source, resource };
}

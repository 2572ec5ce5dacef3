// `link list --reported`: the status of each Link, with no question to any remote.
import { ignoring, KubecredError } from '../core/error.js';
import type { Cluster } from '../kube/objects.js';
import { isLinkDeleted } from './adopt.js';
import { parseRecord, unlessInvalid } from './record.js';
import { healthOf, type LinkReport, parseStatus, reportOf } from './report.js';
import { linkDeletedError, type LinkSource, listResources, listSources } from './store.js';

async function loadReport(access: Cluster, source: LinkSource): Promise<LinkReport> {
  const { name, record, resource } = source;
  const link = record && !resource ? unlessInvalid(() => parseRecord(record)) : undefined;
  if (link && (await isLinkDeleted(access, source, link))) {
    return reportOf({ source, link, consumers: link.consumers, problem: linkDeletedError(link) });
  }
  const { observedGeneration, conditions = [], targets = [], ...status } = resource ? parseStatus(resource) : {};
  const isCurrent = conditions.length > 0 && observedGeneration === resource?.metadata.generation;
  const hasExpired = Date.parse(status.expiresAt ?? '') < access.session.host.clock.now();
  if (isCurrent && (status.code || !hasExpired)) {
    return { name, health: healthOf(status.code), reason: status.code && conditions[0]?.message, ...status, targets };
  }
  const summary = `no controller has reported on the link since ${isCurrent ? 'a token expired' : 'it last changed'}`;
  const { code, message, fix } = new KubecredError('link-unreported', summary, {
    fix: 'Check that the controller runs, and is ready.',
  });
  return { name, health: healthOf(code), ...status, code, reason: message, fix, targets };
}

/** A caller who can list the records also hears of those whose Link was deleted. */
export async function loadReported(access: Cluster, namespace: string): Promise<LinkReport[]> {
  const sources =
    (await listSources(access, namespace).catch(ignoring('forbidden'))) ??
    (await listResources(access, namespace)).map((resource) => ({ namespace, name: resource.metadata.name, resource }));
  return Promise.all(sources.map((source) => loadReport(access, source)));
}

// Which API groups an extension server serves, as far as the caller may see.
import * as v from 'valibot';
import { KubecredError } from '../../core/error.js';
import { callApi } from '../../kube/api.js';
import type { SessionState } from '../check.js';
import { boundsOf } from '../evidence/session.js';
import { attempt } from '../result.js';
import type { Extension } from './extension.js';

const AGGREGATED = ['v2', 'v2beta1'].map(
  (version) => `application/json;g=apidiscovery.k8s.io;v=${version};as=APIGroupDiscoveryList`,
);
const MOST_EXTENSIONS = 20;

const text = v.optional(v.string(), '');
const listOf = <Item extends v.GenericSchema>(
  item: Item,
): v.NullishSchema<v.ArraySchema<Item, undefined>, readonly []> => v.nullish(v.array(item), []);
const versionSchema = v.object({
  version: v.string(),
  freshness: text,
  resources: listOf(v.object({ resource: v.string() })),
});
const discoverySchema = v.object({
  items: listOf(v.object({ metadata: v.object({ name: text }), versions: listOf(versionSchema) })),
  // What a server before 1.27 answers.
  groups: listOf(v.object({ name: v.string(), versions: listOf(versionSchema) })),
});
const servicesSchema = v.object({
  items: v.array(
    v.object({
      spec: v.object({
        group: text,
        version: v.string(),
        service: v.nullish(v.object({ namespace: text, name: text })),
      }),
      status: v.optional(v.object({ conditions: listOf(v.object({ status: text, reason: text, message: text })) }), {}),
    }),
  ),
});

/** Kubernetes' own groups, which no extension server is expected to serve. */
export function isBuiltIn(group: string): boolean {
  return !group.includes('.') || (group.endsWith('.k8s.io') && !group.includes('metrics'));
}

export async function listExtensions(state: SessionState): Promise<Extension[]> {
  const { session } = state;
  const headers = { accept: [...AGGREGATED, 'application/json'].join(',') };
  const discovery = await attempt(() =>
    callApi(session, { ...boundsOf(state), path: '/apis', headers }, discoverySchema),
  );
  if (discovery instanceof KubecredError) return [];
  const groups = [...discovery.items.map(({ metadata, versions }) => ({ ...metadata, versions })), ...discovery.groups];
  const served = groups.flatMap(({ name: group, versions }) =>
    versions.map(
      ({ version, freshness, resources }): Extension => ({
        group,
        version,
        isUnavailable: freshness === 'Stale',
        resource: resources[0]?.resource,
      }),
    ),
  );
  if (served.every(({ group, isUnavailable }) => isBuiltIn(group) && !isUnavailable)) return [];
  const path = '/apis/apiregistration.k8s.io/v1/apiservices';
  const services = await attempt(() => callApi(session, { ...boundsOf(state), path }, servicesSchema));
  if (services instanceof KubecredError)
    return served
      .filter(({ group, isUnavailable }) => isUnavailable || group.endsWith('metrics.k8s.io'))
      .slice(0, MOST_EXTENSIONS);
  const extensions = services.items.flatMap(({ spec: { group, version, service }, status }): Extension[] => {
    const listed = served.find((each) => each.group === group && each.version === version);
    const condition = status.conditions.find((each) => each.status === 'False');
    const isUnavailable = Boolean(condition || listed?.isUnavailable);
    return service ? [{ ...listed, group, version, isUnavailable, service, condition }] : [];
  });
  return extensions.slice(0, MOST_EXTENSIONS);
}

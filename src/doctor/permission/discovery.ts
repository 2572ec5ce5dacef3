import * as v from 'valibot';
import { apiPath, callApi } from '../../kube/api.js';
import type { Session } from '../../client/session.js';
import { KubecredError } from '../../core/error.js';
import { attempt } from '../result.js';
import type { Right } from './right.js';
import { boundsOf } from '../evidence/session.js';
import type { CheckState } from '../check.js';

const resourcesSchema = v.object({
  resources: v.array(
    v.object({
      name: v.string(),
      singularName: v.nullish(v.string(), ''),
      namespaced: v.boolean(),
      shortNames: v.nullish(v.array(v.string()), []),
    }),
  ),
});
const groupsSchema = v.object({
  groups: v.array(v.object({ name: v.string(), preferredVersion: v.object({ version: v.string() }) })),
});

export interface ServedResource {
  readonly resource: string;
  readonly group: string;
  readonly namespaced: boolean;
  readonly subresources: readonly string[];
}

/**
 * Reads `deploy` as kubectl does: the resource `deployments` of the group `apps`. The core group comes first.
 * For a resource that is not served, gives the names of those that are.
 */
export async function findResource(
  state: CheckState,
  session: Session,
  right: Right,
): Promise<ServedResource | string[]> {
  const served: string[] = [];
  const search = async (group: string, path: string): Promise<ServedResource | undefined> => {
    const list = await attempt(() => callApi(session, { ...boundsOf(state), path }, resourcesSchema));
    // One broken extension must not hide the other groups.
    if (list instanceof KubecredError) return group ? undefined : Promise.reject(list);
    const found = list.resources.find(({ name, singularName, shortNames }) =>
      [name, singularName, ...shortNames].includes(right.resource),
    );
    const names = list.resources.map(({ name }) => name);
    served.push(...names);
    const subresources = names.flatMap((name) =>
      name.startsWith(`${found?.name}/`) ? (name.split('/')[1] ?? []) : [],
    );
    return found && { resource: found.name, group, namespaced: found.namespaced, subresources };
  };
  const inCore = right.group ? undefined : await search('', '/api/v1');
  if (inCore) return inCore;
  const { groups } = await callApi(session, { ...boundsOf(state), path: '/apis' }, groupsSchema);
  const searches = groups
    .filter(({ name }) => !right.group || `${name}.`.startsWith(`${right.group}.`))
    .slice(0, 300)
    .map(({ name, preferredVersion }) => search(name, apiPath`/apis/${name}/${preferredVersion.version}`));
  return (await Promise.all(searches)).find(Boolean) ?? served;
}

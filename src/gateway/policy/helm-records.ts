// Helm keeps each revision of a release in a Secret or a ConfigMap whose name ends in its number (helm, pkg/storage).
// RBAC has no patterns, so a rule that named this run's revisions would stop the next upgrade halfway.
import type { Access } from '../../kube/rbac.js';

const RECORD_NAME = /^sh\.helm\.release\.v1\..+\.v(\d+)$/;

export const HELM_NOTE =
  'Helm stores each revision under a new name, so its rules apply to every Secret or ConfigMap of their namespace. With HELM_DRIVER=configmap it needs no Secret for that.';

/** What later runs need in place of this access. There is nothing if it is not to one of Helm's records. */
export function widenForHelm(access: Access): Access[] | undefined {
  if ('path' in access || access.group || !/^(?:secrets|configmaps)$/.test(access.resource)) return undefined;
  const revision = RECORD_NAME.exec(access.name)?.[1];
  if (!revision) return undefined;
  // From the eleventh revision on, an upgrade first reads and deletes the oldest.
  const isUpgrade = access.verb === 'update' && Number(revision) > 1;
  return [access.verb, ...(isUpgrade ? ['get', 'delete'] : [])].map((verb) => ({ ...access, verb, name: '' }));
}

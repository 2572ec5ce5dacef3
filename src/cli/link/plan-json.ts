import * as v from 'valibot';
import type { ObjectRef } from '../../kube/objects.js';
import { hasChanges } from '../../link/admin/plan.js';
import type { LinkPlan } from '../../link/admin/link-plan.js';
import type { Pruning } from './prune.js';

const changeSchema = v.object({
  action: v.picklist(['create', 'update', 'delete']),
  kind: v.string(),
  name: v.string(),
  namespace: v.optional(v.string()),
});

/** What `link apply --dry-run -o json` prints. */
export const planSchema = v.object({
  version: v.literal(1),
  drift: v.boolean(),
  /** False if a link could not be planned. It is then left out, and its error is on standard error. */
  complete: v.boolean(),
  links: v.array(
    v.object({
      name: v.string(),
      namespace: v.string(),
      action: v.picklist(['none', 'create', 'update', 'delete']),
      remote: v.array(changeSchema),
      controlPlane: v.array(changeSchema),
      warnings: v.array(v.string()),
      /** Why it needs a yes. */
      questions: v.array(v.string()),
    }),
  ),
});

type PlanJson = v.InferOutput<typeof planSchema>;
type ChangeJson = v.InferOutput<typeof changeSchema>;

function toChange(action: ChangeJson['action'], { kind, metadata: { name, namespace } }: ObjectRef): ChangeJson {
  return { action, kind, name, namespace };
}

export function toPlanJson(plans: readonly LinkPlan[], prunings: readonly Pruning[], complete: boolean): PlanJson {
  const applied = plans.map((plan): PlanJson['links'][number] => ({
    name: plan.draft.name,
    namespace: plan.draft.namespace,
    action: hasChanges(plan) ? (plan.applied ? 'update' : 'create') : 'none',
    remote: plan.remote.changes.map(({ action, object }) => toChange(action, object)),
    controlPlane: plan.controlPlane.changes.map(({ action, object }) => toChange(action, object)),
    warnings: [...plan.warnings],
    questions: [...plan.questions],
  }));
  const pruned = prunings.map(({ source: { name, namespace }, removal }): PlanJson['links'][number] => ({
    name,
    namespace,
    action: 'delete',
    remote: removal.remote.map((object) => toChange('delete', object)),
    controlPlane: removal.controlPlane.map((object) => toChange('delete', object)),
    warnings: [...removal.warnings],
    questions: [],
  }));
  const links = [...applied, ...pruned];
  return { version: 1, drift: links.some(({ action }) => action !== 'none'), complete, links };
}

// What `link apply` has decided to do. plan.ts makes it, and apply.ts carries it out.
import type { Manifest } from '../../kube/manifests.js';
import type { ListedObject } from '../../kube/objects.js';
import type { LinkRecord } from '../record.js';
import type { Consumer, LinkSpec, BoundRole } from '../spec.js';
import type { LinkSource } from '../store.js';
import type { Handover } from './bindings.js';
import type { Draft } from './draft.js';
import type { PlannedChange } from './objects.js';
import type { Generation } from './plan-remote.js';

export interface PlanOptions {
  /** The link as the control plane has it, if the spec was taken from there and so needs the remote's attestation. */
  readonly basis?: LinkSource;
  /** Replace the renewer, the handles and the dedicated workers, although they work. */
  readonly rekey?: boolean;
  /** If set, a revoked link is an error, and of the bindings that were deleted only those that it accepts are restored. */
  readonly restoreOnly?: (consumer: Consumer, right: BoundRole) => boolean;
  /** If false, the credentials are proved at the administrator's address, and the link's own is left untried. */
  readonly verifyAddress?: boolean;
  /** If false, a consumer's unmet need is only a warning. */
  readonly checkRights?: boolean;
}

export interface Part {
  /** All that the link has there afterwards, without any token. */
  readonly objects: readonly Manifest[];
  readonly stale: readonly ListedObject[];
  readonly changes: readonly PlannedChange[];
}

export interface LinkPlan {
  readonly draft: Draft;
  /** The draft with the CA in use, which is newer after a rotation. */
  readonly effective: Draft;
  readonly options: PlanOptions;
  readonly source: LinkSource;
  readonly applied?: LinkSpec;
  /** The record, if its renewer stays. */
  readonly kept?: LinkRecord;
  readonly hasPolicy: boolean;
  readonly handovers: readonly Handover[];
  /** Absent for a federated link. */
  readonly generation?: Generation;
  /** The consumers' bindings. */
  readonly access: readonly Manifest[];
  /** Whether a binding stays deleted. */
  readonly isIncomplete: boolean;
  readonly remote: Part;
  readonly controlPlane: Part;
  readonly warnings: readonly string[];
  /** Why the plan needs a yes. */
  readonly questions: readonly string[];
}

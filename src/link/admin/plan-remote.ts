import { randomBytes } from 'node:crypto';
import { deriveName } from '../../kube/names.js';
import { type Labels, type Manifest, planBindings, planHandle, planMetadata } from '../../kube/manifests.js';
import { GENERATION_LABEL, ID_LABEL, RENEWER_NAMESPACE } from '../names.js';
import { planNamespace, planRole } from '../rbac.js';
import type { Draft } from './draft.js';

/** A renewer and a handle, which are replaced together. All their objects share one name. */
export interface Generation {
  readonly name: string;
  readonly handle: Manifest;
  readonly renewer: Manifest;
  /** The anchor, or the handle of a rolling renewer's own tokens. */
  readonly renewerSecret: Manifest;
  readonly rights: readonly Manifest[];
}

/** The name of a dedicated worker, and the start of each generation's. */
export function baseName({ name, id }: Pick<Draft, 'name' | 'id'>): string {
  return deriveName([name], [id]);
}

export function linkLabels({ id }: Pick<Draft, 'id'>): Labels {
  return { [ID_LABEL]: id };
}

export function planNamespaces({ worker }: Draft): Manifest[] {
  return [worker.namespace, RENEWER_NAMESPACE].map((name) => planNamespace(name));
}

export function planWorker(draft: Draft): Manifest {
  const { name, namespace } = draft.worker;
  return { apiVersion: 'v1', kind: 'ServiceAccount', metadata: planMetadata(name, namespace, linkLabels(draft)) };
}

export function planWorkerBindings(draft: Draft): Manifest[] {
  const { name, namespace } = draft.worker;
  const { roles, clusterRoles, clusterWideRoles } = draft.grants;
  const subject = { kind: 'ServiceAccount', name, namespace } as const;
  const everywhere = { clusterRoles: clusterWideRoles, clusterWide: clusterWideRoles.length > 0 };
  const bindings = [{ roles, clusterRoles }, everywhere].flatMap((grants) =>
    planBindings(subject, namespace, grants, linkLabels(draft)),
  );
  // An existing account may have the same role from `issue` or another link, and must keep it when this link goes.
  return bindings.map((binding) => {
    const own = deriveName(
      [binding.metadata.name.replace(/^(?:kubecred-)+|-\w+$/g, '')],
      [binding.metadata.name, draft.id],
    );
    return { ...binding, metadata: { ...binding.metadata, name: own } };
  });
}

/**
 * The name is random. With an RSA signing key, an anchor that is recreated under an old name holds the old token, and
 * a RoleBinding that names an old account would revive whatever that account's tokens could do.
 */
export function planGeneration(draft: Draft): Generation {
  const suffix = randomBytes(5).toString('hex');
  const name = `${baseName(draft)}-${suffix}`;
  const labels = { ...linkLabels(draft), [GENERATION_LABEL]: suffix };
  const metadata = planMetadata(name, RENEWER_NAMESPACE, labels);
  const mayMint = (account: { name: string; namespace: string }): Manifest[] =>
    planRole(planMetadata(name, account.namespace, labels), { name, namespace: RENEWER_NAMESPACE }, [
      { apiGroups: [''], resources: ['serviceaccounts/token'], resourceNames: [account.name], verbs: ['create'] },
    ]);
  // It is not listed in the account's `secrets`, which would let the cleaner of unused tokens invalidate it.
  const anchor = {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { ...metadata, annotations: { 'kubernetes.io/service-account.name': name } },
    type: 'kubernetes.io/service-account-token',
  };
  const isRolling = draft.mode === 'rolling';
  return {
    name,
    handle: planHandle(name, draft.worker.namespace, labels),
    renewer: { apiVersion: 'v1', kind: 'ServiceAccount', metadata },
    renewerSecret: isRolling ? planHandle(name, RENEWER_NAMESPACE, labels) : anchor,
    rights: [...mayMint(draft.worker), ...(isRolling ? mayMint({ name, namespace: RENEWER_NAMESPACE }) : [])],
  };
}

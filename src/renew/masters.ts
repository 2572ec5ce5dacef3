// A cluster does not sign for system:masters, which k3s and kOps use. What it signs is the same user in a group of its
// own, with cluster-admin bound to that group.
import { KubecredError } from '../core/error.js';
import { shellCommand } from '../core/shell-command.js';
import { quote } from '../core/text.js';
import { listBindings } from '../issue/bindings.js';
import { bindLoginGroup, type LoginGroup, planLoginGroup } from '../issue/login-group.js';
import { deleteObjects } from '../kube/objects.js';
import { declinedError, type Renewal } from './renewal.js';

export async function offerBinding(renewal: Renewal, user: string): Promise<LoginGroup> {
  const { session, options } = renewal;
  const reason = [
    `The certificate of ${quote(session.target.context)} is in the group system:masters, for which the cluster does not sign.`,
    `A new one can keep the user ${quote(user)} and get the same rights from a ClusterRoleBinding to cluster-admin.`,
    'Unlike system:masters, it then depends on that binding, which this command deletes:',
    `  ${shellCommand('kubecred', 'issue', 'revoke', `user/${user}`)}`,
  ];
  if (!(await options.consent(reason.join('\n'), 'Create the binding, and renew?'))) throw declinedError(session);
  const grants = { clusterRoles: ['cluster-admin'], clusterWide: true };
  return planLoginGroup(user, 'default', grants, (await listBindings(renewal)).items);
}

/** Binds the group, if there is one, and deletes a new binding again if `prove` fails. */
export async function withBinding(
  renewal: Renewal,
  group: LoginGroup | undefined,
  prove: () => Promise<void>,
): Promise<void> {
  if (group) await bindLoginGroup(renewal, group);
  try {
    await prove();
  } catch (error) {
    if (group && !group.isReused && error instanceof KubecredError) {
      await deleteObjects({ session: renewal.session }, group.bindings);
      renewal.created.length = 0;
    }
    throw error;
  }
}

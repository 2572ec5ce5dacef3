export interface Rule {
  readonly verbs: readonly string[];
  readonly resources?: readonly string[];
  /** The core group by default. */
  readonly apiGroups?: readonly string[];
  readonly resourceNames?: readonly string[];
  readonly nonResourceURLs?: readonly string[];
}

const apiVersion = 'rbac.authorization.k8s.io/v1';

/** A ClusterRoleBinding that gives a user a ClusterRole. */
export function clusterRoleBinding(name: string, user: string, role: string): object {
  const roleRef = { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: role };
  return {
    apiVersion,
    kind: 'ClusterRoleBinding',
    metadata: { name },
    roleRef,
    subjects: [{ kind: 'User', name: user }],
  };
}

/** The objects that give a user these rights in every namespace, for `cluster.apply`. */
export function grant(user: string, rules: readonly Rule[]): object[] {
  const name = `lab-${user}`;
  const complete = rules.map((rule) => (rule.resources ? { apiGroups: [''], ...rule } : rule));
  return [
    { apiVersion, kind: 'ClusterRole', metadata: { name }, rules: complete },
    clusterRoleBinding(name, user, name),
  ];
}

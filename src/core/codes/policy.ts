export const policyCodes = {
  'policy-denied': 'The policy of --read-only, --only-namespace or --rules does not allow a request or a command.',
  'policy-request-unclear': 'The gateway and the API server could read a request differently, so it is refused.',
  'approval-unavailable': 'A request needs approval, and kubecred approve is not running.',
  'approval-refused': 'A request that needs approval got a no, or no answer within two minutes.',
  'approval-from-inside': 'A limited shell, or a command under run, tried to approve requests or to change a guard.',
  'cluster-guarded': 'A command of kubecred would write to a guarded cluster itself, and that is not unlocked.',
  'approve-already-running': 'Another kubecred approve is running for this user.',
  'guards-unreadable': 'The list of guarded clusters is damaged or from a later kubecred, so no write is forwarded.',
  'rules-unreadable': 'The file of --rules is absent, unreadable or over 32 MiB.',
  'rules-invalid': 'The file of --rules holds something other than valid Roles and ClusterRoles.',
  'audit-unwritable': 'The file of --audit cannot be written, so no request is forwarded.',
} as const;

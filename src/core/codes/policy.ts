export const policyCodes = {
  'policy-denied': 'The policy does not allow the request or command.',
  'policy-request-unclear': 'The gateway and the API server could read the request differently.',
  'approval-unavailable': 'A request needs approval, and kubecred approve is not running.',
  'approval-refused': 'A held request got a no, or no answer in time.',
  'approval-from-inside': 'A limited shell or a command under run tried to approve, or to change a guard.',
  'cluster-guarded': 'kubecred itself would write to a guarded cluster.',
  'approve-already-running': 'Another kubecred approve is running for this user.',
  'guards-unreadable': 'The list of guards is damaged or too new, so no write is forwarded.',
  'rules-unreadable': 'The file of --rules cannot be read.',
  'rules-invalid': 'The file of --rules must hold only valid Roles and ClusterRoles.',
  'audit-unwritable': 'The audit file is unwritable, so no request is forwarded.',
} as const;

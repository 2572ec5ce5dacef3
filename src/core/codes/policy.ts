export const policyCodes = {
  'policy-denied': 'The policy of --read-only, --only-namespace or --rules does not allow a request.',
  'policy-request-unclear': 'The gateway and the API server could read a request differently, so it is refused.',
  'rules-unreadable': 'The file of --rules is absent, unreadable or over 4 MiB.',
  'rules-invalid': 'The file of --rules holds something other than valid Roles and ClusterRoles.',
  'audit-unwritable': 'The file of --audit cannot be written, so no request is forwarded.',
} as const;

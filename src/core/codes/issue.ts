export const issueCodes = {
  'namespace-not-found': 'The namespace to create objects in does not exist.',
  'role-not-found': 'A Role or ClusterRole to bind does not exist.',
  'object-mismatch': 'An object of the needed name exists, but is not what kubecred would have made.',
  'server-not-https': 'The address to write is plain http, over which no credential is sent.',
} as const;

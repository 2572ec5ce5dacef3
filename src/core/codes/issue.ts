export const issueCodes = {
  'namespace-not-found': 'The namespace to create objects in does not exist.',
  'role-not-found': 'A Role or ClusterRole to bind does not exist.',
  'object-mismatch': 'An object of the needed name exists, but is not what kubecred would have made.',
  'server-not-https': 'The address to write is plain http, over which no credential is sent.',
  'file-exists': 'The output would replace a file that the same command did not write.',
  'entry-exists': 'The kubeconfig to merge into has another entry of the same name.',
  'csr-not-signed': 'An approved certificate request was not signed in time.',
  'csr-refused': 'A certificate request was denied, or its signer refused it.',
  'signing-ca-invalid': 'The CA to sign with is unreadable, expired or not a CA, or its key does not belong to it.',
  'new-credential-rejected': 'The server does not accept the credential that was just issued, so it was not saved.',
  'token-malformed': 'A token file holds more than the token, or the token in base64.',
  'auth-file-invalid': 'The legacy kubernetes_auth file is unreadable, not valid, or names a file ambiguously.',
} as const;

export const apiCodes = {
  unauthorized: 'The server refused the credential (401) and does not say why.',
  forbidden: 'The identity lacks a permission (403).',
  'not-found': 'The object or path does not exist (404).',
  conflict: 'The object exists already, or was changed by someone else (409).',
  'api-error': 'The server answered with another error status.',
  'api-response-invalid': 'The answer is too large, or not what a Kubernetes API server sends.',
  'foreign-url': 'The URL is outside the cluster, so its credential is not sent there.',
  'redirect-refused': 'A redirect leads to another origin, or never ends.',
} as const;

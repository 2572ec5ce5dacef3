export const apiCodes = {
  unauthorized: 'The server refused the credential (401).',
  forbidden: 'The identity lacks a permission (403).',
  'not-found': 'The object or path does not exist (404).',
  conflict: 'The object exists already, or has changed (409).',
  'api-error': 'The server answered with another error status.',
  'api-response-invalid': "The answer is too large, or is not an API server's.",
  'foreign-url': 'The URL is outside the cluster, so it gets no credential.',
  'redirect-refused': 'A redirect leads to another origin, or never ends.',
} as const;

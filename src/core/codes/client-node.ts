export const clientNodeCodes = {
  'client-node-missing': '@kubernetes/client-node is not installed.',
  'client-node-unsupported': 'The installed @kubernetes/client-node is not 1.4 or 2, or does not run on this Node.',
} as const;

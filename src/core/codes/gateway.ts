export const gatewayCodes = {
  'gateway-marker-invalid': 'A kubeconfig written by run or the agent does not say which API server is behind it.',
} as const;

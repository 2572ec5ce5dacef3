export const sandboxCodes = {
  'isolate-unavailable': 'The sandbox cannot start without Linux, bubblewrap and namespaces.',
  'isolate-exposes-login': 'A folder that --isolate would share holds a login.',
  'isolate-login-replaced': 'A hidden file was replaced, so the command was stopped.',
  'isolate-exposes-kubeconfig': 'A new kubeconfig is not written, since a limited command could read it.',
  'isolate-host-refused': 'An isolated command tried a host outside --allow-host.',
} as const;

export const sandboxCodes = {
  'isolate-unavailable':
    'The sandbox of a limit or of --isolate cannot start: it needs Linux, bubblewrap and namespaces.',
  'isolate-exposes-login': 'The current folder, or one that --isolate would share with the command, holds a login.',
  'isolate-login-replaced': 'Another program replaced a file that a sandbox was hiding, so the command was stopped.',
  'isolate-exposes-kubeconfig':
    'A limited command that is still running could read a new kubeconfig, so it is not written.',
  'isolate-host-refused': 'An isolated command tried to reach a host that --allow-host does not allow.',
} as const;

export const sandboxCodes = {
  'isolate-unavailable': 'The sandbox of --isolate cannot be started: it needs Linux, bubblewrap and namespaces.',
  'isolate-exposes-login': 'A folder that --isolate would share with the command holds a login.',
} as const;

export const generalCodes = {
  usage: 'An argument or option is missing or invalid.',
  'file-unwritable': 'A file could not be written.',
  'connection-closed': 'The connection was used after close().',
  internal: 'kubecred failed unexpectedly. Please report it.',
} as const;

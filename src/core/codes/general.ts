export const generalCodes = {
  usage: 'An argument or option is missing or not valid.',
  'file-unwritable': 'A file could not be written.',
  'connection-closed': 'The connection was used after close().',
  internal: 'kubecred met an error that it does not know. Please report it.',
} as const;

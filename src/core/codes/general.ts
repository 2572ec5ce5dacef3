export const generalCodes = {
  usage: 'An argument or option is missing or not valid.',
  'file-unwritable': 'A file could not be written.',
  'connection-closed': 'The connection was used after close().',
  internal: 'An unexpected error occurred in kubecred. Please report it.',
} as const;

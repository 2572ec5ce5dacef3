/** Causes that only doctor's further checks can name. */
export const doctorCodes = {
  'no-permissions': 'The identity is accepted, but shows no rights in its namespace.',
  'resource-unknown': 'The server has no resource of the name given to --can-i.',
} as const;

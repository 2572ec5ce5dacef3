export const loginCodes = {} as const;

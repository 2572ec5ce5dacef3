// Keys under which the command line adds checks of its own to a host. They are no part of the library's interface.

/** See `ChecksFiles` in kubeconfig/load.ts. */
export const CHECK_FILE = Symbol('check of each kubeconfig');

/** See `ChecksRequests` in client/session.ts. */
export const CHECK_REQUEST = Symbol('check of each request');

// Keys under which the command line adds checks of its own to a host. They are no part of the library's interface.

/** For both, see `ChecksFiles` in kubeconfig/load.ts. */
export const BEFORE_FILE = Symbol('step before each kubeconfig is read');
export const CHECK_FILE = Symbol('check of each kubeconfig');

/** See `ChecksRequests` in client/session.ts. */
export const CHECK_REQUEST = Symbol('check of each request');

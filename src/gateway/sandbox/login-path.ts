import { resolve } from 'node:path';

/** A place on disk that holds a login, or that is used to get one. */
export interface LoginPath {
  readonly path: string;
  /** For a message, such as "the kubeconfig". */
  readonly what: string;
  /**
   * - `secret`: neither it nor anything in it may be seen.
   * - `rotating`: a secret that another program replaces from time to time.
   * - `cache`: a secret folder that a login makes if it is absent.
   * - `private`: hidden, also inside a folder that is shared, and no reason to refuse a run.
   * - `script`: a plugin that may hold a secret, or know where one is. It may be neither seen nor changed.
   * - `trusted`: it may be seen, and must not be changed, since kubecred uses it outside the sandbox.
   * - `parent`: it may not be shared as a whole.
   */
  readonly kind: 'secret' | 'rotating' | 'cache' | 'private' | 'script' | 'trusted' | 'parent';
}

export function isSecret({ kind }: LoginPath): boolean {
  return kind === 'secret' || kind === 'rotating' || kind === 'cache';
}

/** Each path that is given. A relative one starts at `folder`. */
export function loginPaths(
  kind: LoginPath['kind'],
  what: string,
  folder: string,
  ...paths: readonly (string | undefined)[]
): LoginPath[] {
  return paths.flatMap((path) => (path ? [{ path: resolve(folder, path), what, kind }] : []));
}

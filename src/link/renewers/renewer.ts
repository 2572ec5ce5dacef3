import type { Secret } from '../../core/secret.js';
import type { Consumer } from '../spec.js';
import type { BoundToken } from '../token.js';

/** Where one link's tokens come from: a stored credential for the remote, or the control plane's own issuer. */
export interface Renewer<C extends Consumer = Consumer> {
  /** Returns only a token that the remote has just accepted as the consumer's identity. */
  mint(consumer: C, seconds: number): Promise<BoundToken>;
  /** Whether the token says that it is one that `mint` could have returned. */
  isCurrent(consumer: C, token: BoundToken): Promise<boolean>;
  /** False if the remote answers 401, or identifies the token as someone else's. */
  accepts(token: BoundToken): Promise<boolean>;
  /** Fails unless `mint` could succeed. */
  check(consumer: C): Promise<unknown>;
  /** A token that can read the CA bundle which the remote publishes in `namespace`. */
  authorityReader(): Promise<{ token?: Secret; namespace: string }>;
}

import type { X509Certificate } from 'node:crypto';
import type { ApiAnswer } from '../../kube/api.js';
import type { CheckState, ContextFacts } from '../check.js';
import type { TokenFacts } from '../credential/token.js';
import type { RouteEvidence } from '../network/address.js';

export type IdentityState = CheckState<ContextFacts | 'route' | 'credential'>;

/** The evidence about a credential that the server refused. */
export interface Refusal extends RouteEvidence {
  readonly state: IdentityState;
  readonly answer: ApiAnswer;
  /** When the request was sent. */
  readonly asked: number;
  readonly token?: { readonly text: string; readonly facts: TokenFacts };
  /** The client certificate and its issuers. */
  readonly chain: readonly X509Certificate[];
}

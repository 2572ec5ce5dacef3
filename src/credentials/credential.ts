import type { Secret } from '../core/secret.js';
import type { AuthSpec } from '../kubeconfig/target.js';
import type { ClientCertificate } from '../pki/certificates.js';

/** What one request presents. With no field set, the request is anonymous. */
export interface Credential {
  readonly token?: Secret;
  readonly basic?: AuthSpec['basic'];
  readonly certificate?: ClientCertificate;
  readonly expiresAt?: Date;
}

/** Why a credential is being fetched. */
export interface RefreshContext {
  /** Nobody is waiting, so nobody may be asked anything. */
  readonly background?: boolean;
  /** The credential that is due for renewal, or that the server refused. */
  readonly replacing?: Credential;
  /** The server answered 401 to `replacing`. */
  readonly refused?: boolean;
  /** A person asked for this login now, so it takes over from one that is waiting. */
  readonly requested?: boolean;
  /** The callers keep the process alive for as long as they wait, so a program that is started must not. */
  readonly unref?: boolean;
}

/** Fetches a credential each time it is called. Its cache never calls it twice at once. */
export type CredentialSource = (signal: AbortSignal, context?: RefreshContext) => Promise<Credential>;

/** Whether a server would see no difference. */
export function sameCredential(first: Credential, second: Credential): boolean {
  return first.token?.reveal() === second.token?.reveal() && first.certificate?.cert === second.certificate?.cert;
}

export function earliest(...moments: readonly (Date | undefined)[]): Date | undefined {
  return moments.reduce((first, moment) => (first && (!moment || first <= moment) ? first : moment), undefined);
}

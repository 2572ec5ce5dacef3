import type { Session } from '../client/session.js';
import { formatMoment } from '../core/duration.js';
import { KubecredError } from '../core/error.js';
import { quote } from '../core/text.js';
import { BACKDATE_MS } from '../pki/create.js';
import type { Writer } from '../kube/objects.js';
import type { Kubeconfig } from '../kubeconfig/load.js';
import type { Entry } from '../kubeconfig/parse.js';
import type { UserFields } from '../kubeconfig/schema.js';
import type { Replaced } from './stored.js';

export interface RenewOptions {
  /** Milliseconds. A login that lasts longer than this is left alone. */
  readonly within?: number;
  /** Asks before a renewal that changes more than the key and the expiry. `reason` says what would differ. */
  consent(reason: string, question: string): Promise<boolean>;
  readonly requestTimeout?: number;
  readonly signal?: AbortSignal;
}

/** The renewal of one context's login. The session logs in with the credential that is being replaced. */
export interface Renewal extends Writer {
  readonly config: Kubeconfig;
  readonly user: Entry<UserFields>;
  readonly options: RenewOptions;
}

export interface Renewed extends Replaced {
  readonly what: 'client certificate' | 'token';
  readonly expiresAt: Date;
  readonly warnings: readonly string[];
}

// A signer counts from a start in the past, and two clocks differ.
const SLACK_MS = BACKDATE_MS + 60_000;

export function declinedError({ target }: Session): KubecredError {
  return new KubecredError('renew-declined', `${quote(target.context)} was not renewed`, {
    fix: 'Run this again, and answer yes.',
  });
}

/**
 * A cluster can grant less than is asked for, and a signer grants nothing past the end of its CA. A timer must never
 * shorten a login, so only a run without `within` offers that.
 */
export async function checkGain(
  { session, options }: Renewal,
  { before, after, asked }: { readonly before: Date; readonly after: Date; readonly asked: number },
): Promise<void> {
  const now = session.host.clock.now();
  if (after > before || after.getTime() - now > asked - SLACK_MS) return;
  const reason = `a new credential would expire ${formatMoment(after, now)}, and the one that you have lasts as long or longer`;
  if (options.within === undefined && after < before) {
    if (await options.consent(`The cluster grants less than was asked for: ${reason}.`, 'Replace it?')) return;
    throw declinedError(session);
  }
  throw new KubecredError('renew-no-gain', reason, {
    fix: 'The cluster limits the lifetime, or its CA expires then. Renew later, or have its administrator raise the limit (--cluster-signing-duration, --service-account-max-token-expiration) or replace the CA.',
  });
}

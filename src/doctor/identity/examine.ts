import { whoAmI } from '../../client/reviews.js';
import type { Session } from '../../client/session.js';
import { formatMoment } from '../../core/duration.js';
import { KubecredError } from '../../core/error.js';
import { quote } from '../../core/text.js';
import type { Credential } from '../../credentials/credential.js';
import { fail, pass } from '../finding.js';
import type { Ledger } from '../ledger.js';
import { attempt } from '../observation.js';
import { boundsOf } from '../session.js';
import type { Visit } from '../visit.js';

export async function examineIdentity(
  visit: Visit,
  session: Session,
  { expiresAt }: Credential,
  ledger: Ledger,
): Promise<{ accepted: boolean; username?: string }> {
  const identity = await attempt(() => whoAmI(session, boundsOf(visit)));
  if (identity instanceof KubecredError) {
    ledger.add('identity', fail(identity));
    return { accepted: false };
  }
  const until = expiresAt ? ` until ${formatMoment(expiresAt, visit.host.clock.now())}` : '';
  ledger.add('identity', pass(`you are ${quote(identity.username)}${until}`));
  return { accepted: true, username: identity.username };
}

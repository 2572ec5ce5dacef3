import { statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Session } from '../../client/session.js';
import { ifPossible } from '../../core/files.js';
import type { Host } from '../../core/host.js';
import { ensurePrivateFolder } from '../../core/private-folder.js';
import { type Expiry, findExpiry } from '../../credentials/expiry.js';
import { keyOf } from '../../credentials/method.js';
import { locateStateFolder } from '../../credentials/state-folder.js';
import type { Stage } from '../exchange.js';
import { formatWarning } from '../refusal.js';

const DAY_MS = 86_400_000;
// A certificate is parsed for each look.
const LOOK_EVERY_MS = 10_000;

/** Of the credential that the session holds, if nothing renews it and its end is near or past. */
export function findSessionExpiry(session: Session): Expiry | undefined {
  const { credential } = session.credentials.state();
  return credential?.expiresAt && findExpiry(session, credential, session.host.clock.now());
}

/** The time is kept in a file, since each `run` is a new gateway. */
function claimWarning(host: Host, key: string): boolean {
  const folder = join(locateStateFolder(host), 'warned');
  const file = join(folder, key.slice(0, 32));
  if (Math.abs(Date.now() - (ifPossible(() => statSync(file).mtimeMs) ?? 0)) < DAY_MS) return false;
  ifPossible(
    () => ensurePrivateFolder(folder) && writeFileSync(file, `${new Date().toISOString()}\n`, { mode: 0o600 }),
  );
  return true;
}

/** Warns of a credential that is about to expire, once a day, and names an expired one in place of the server's 401. */
export function createExpiryStage(host: Host): Stage {
  const lookedAt = { kubectl: new WeakMap<Session, number>(), other: new WeakMap<Session, number>() };
  return async (exchange, next) => {
    const reply = await next(exchange);
    const { session } = exchange.upstream();
    if (reply.status === 401) {
      const expiry = findSessionExpiry(session);
      if (!expiry?.hasExpired) return reply;
      reply.body.destroy();
      throw expiry.error;
    }
    // Another client may drop the day's only warning, so kubectl gets one of its own.
    const audience = /^kubectl\b/.test(exchange.request.headers['user-agent'] ?? '') ? 'kubectl' : 'other';
    if (reply.socket || Date.now() - (lookedAt[audience].get(session) ?? 0) < LOOK_EVERY_MS) return reply;
    lookedAt[audience].set(session, Date.now());
    const expiry = findSessionExpiry(session);
    if (!expiry || !claimWarning(host, keyOf(exchange.grant.context, expiry.expiresAt.getTime(), audience)))
      return reply;
    return { ...reply, rawHeaders: [...reply.rawHeaders, 'Warning', formatWarning(`kubecred: ${expiry.line}`)] };
  };
}

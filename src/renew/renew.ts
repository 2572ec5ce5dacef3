// `kubecred renew`: decides which contexts are due, and renews each with the credential that it still has.
import { createSession, type Session } from '../client/session.js';
import { amend, hasCode, KubecredError } from '../core/error.js';
import type { Host } from '../core/host.js';
import { withLock } from '../core/lock.js';
import { quote } from '../core/text.js';
import { describeExpiry, type FixedLifetime, lifetimeOf, lifetimeOfToken } from '../credentials/expiry.js';
import { withWriter } from '../kube/objects.js';
import type { Kubeconfig } from '../kubeconfig/load.js';
import type { Entry } from '../kubeconfig/parse.js';
import { resolveTarget } from '../kubeconfig/resolve.js';
import type { UserFields } from '../kubeconfig/schema.js';
import { parseCertificates } from '../pki/certificates.js';
import { adviseServerRenewal } from '../pki/distributions.js';
import { adviseCertificate, adviseToken } from './advice.js';
import { renewCertificate } from './certificate.js';
import { describeContext, type ListedContext } from './list.js';
import { fileOf, planPair } from './pair.js';
import type { Renewal, Renewed, RenewOptions } from './renewal.js';
import { interruptedPaths, replaceStored } from './stored.js';
import { renewToken } from './token.js';

export type Outcome =
  | ({ readonly kind: 'renewed' } & Renewed)
  | { readonly kind: 'not-due'; readonly expiresAt: Date }
  | { readonly kind: 'renews-itself' | 'no-expiry' };

/** Why the context is left alone. Nothing for one that is due, or broken. */
function reasonToLeave(
  { expiresAt, renews, problem }: ListedContext,
  within: number | undefined,
  now: number,
): Outcome | undefined {
  if (problem) return undefined;
  if (renews) return { kind: 'renews-itself' };
  if (within === undefined) return undefined;
  if (!expiresAt) return { kind: 'no-expiry' };
  return Date.parse(expiresAt) - now > within ? { kind: 'not-due', expiresAt: new Date(expiresAt) } : undefined;
}

function userOf(config: Kubeconfig, context: string): Entry<UserFields> | undefined {
  return config.users.get(config.contexts.get(context)?.fields.user ?? '');
}

/** The contexts that are due, with one for each login that several share. A broken context is doctor's to report. */
export function chooseDue(
  config: Kubeconfig,
  contexts: readonly ListedContext[],
  within: number | undefined,
  host: Host,
): string[] {
  const byLogin = new Map<string, string>();
  for (const context of contexts.toSorted((a, b) => Number(b.current) - Number(a.current))) {
    const user = userOf(config, context.name);
    if (!user) continue;
    const isDue = context.problem
      ? /^client-|^token-file/.test(context.problem.code)
      : !reasonToLeave(context, within ?? Infinity, host.clock.now());
    const login = fileOf(user, 'client-certificate', host) ?? fileOf(user, 'tokenFile', host) ?? `user ${user.name}`;
    if ((isDue || interruptedPaths(user.fields)) && !byLogin.has(login)) byLogin.set(login, context.name);
  }
  return [...byLogin.values()];
}

function refuseExpired({ target, host }: Session, life: FixedLifetime, fix: string): void {
  const { hasExpired, error } = describeExpiry(life, target, host.clock.now());
  if (hasExpired) throw amend(error, { evidence: ['Only a credential that is still valid can renew itself'], fix });
}

async function renewCredential(renewal: Renewal): Promise<Renewed> {
  const { session, config, signal } = renewal;
  const { target } = session;
  const { certificate, token } = await session.credentials.get(signal);
  const [leaf] = target.auth.certificate ? parseCertificates(certificate?.cert ?? '') : [];
  if (certificate && leaf) {
    refuseExpired(
      session,
      { kind: 'client-certificate', ...lifetimeOf(leaf) },
      adviseCertificate(leaf, config, target),
    );
    return renewCertificate(renewal, leaf, certificate).catch((error: unknown) => {
      if (!hasCode(error, 'tls-certificate-expired')) throw error;
      // The same distribution made both.
      throw amend(error, { fix: adviseServerRenewal(leaf) });
    });
  }
  if (!token) {
    const fix = 'See what the context sends:\n  kubecred list';
    throw new KubecredError('renew-unavailable', `${quote(target.context)} has no certificate and no token`, { fix });
  }
  const { expiresAt } = lifetimeOfToken(token.reveal());
  if (expiresAt) refuseExpired(session, { kind: 'token', expiresAt }, adviseToken(token.reveal(), config, target));
  return renewToken(renewal, token);
}

/** After a crash, the new certificate and key are in the kubeconfig, and still have to get to their files. */
async function finishInterrupted(
  config: Kubeconfig,
  user: Entry<UserFields>,
  host: Host,
  signal?: AbortSignal,
): Promise<void> {
  const decode = (data: string): string => Buffer.from(data, 'base64').toString();
  const { 'client-certificate-data': cert, 'client-key-data': key } = user.fields;
  const pair = { 'client-certificate': decode(cert), 'client-key': decode(key) };
  await replaceStored(await planPair(config, user, pair, host), host, signal);
}

async function renewIfDue(config: Kubeconfig, context: string, host: Host, options: RenewOptions): Promise<Outcome> {
  const { within, requestTimeout, signal } = options;
  const target = resolveTarget(config, { context }, host);
  const reason = reasonToLeave(await describeContext(config, context, host), within, host.clock.now());
  const user = userOf(config, context);
  if (reason || !user) return reason ?? { kind: 'no-expiry' };
  // The credential renews itself, whomever it impersonates, and no plugin beside it is run.
  const { certificate, token = target.auth.oidc?.idToken, tokenFile, origin } = target.auth;
  const auth = certificate ? { certificate, origin } : { token, tokenFile, origin };
  const session = createSession({ ...target, auth }, host, { requestTimeout });
  try {
    const renewed = await withWriter(session, signal, (writer) =>
      renewCredential({ ...writer, config, user, options }),
    );
    return { kind: 'renewed', ...renewed };
  } finally {
    await session.close();
  }
}

/** Two runs take turns, and `load` reads the kubeconfig again, so that the second sees what the first has done. */
export async function renewContext(
  load: () => Promise<Kubeconfig>,
  context: string,
  host: Host,
  options: RenewOptions,
): Promise<Outcome> {
  const { signal, within } = options;
  const first = await load();
  const stored = userOf(first, context);
  const reason = reasonToLeave(await describeContext(first, context, host), within, host.clock.now());
  if (!stored || (reason && !interruptedPaths(stored.fields))) return renewIfDue(first, context, host, options);
  const work = async (): Promise<Outcome> => {
    const config = await load();
    const user = userOf(config, context);
    if (!user || !interruptedPaths(user.fields)) return renewIfDue(config, context, host, options);
    await finishInterrupted(config, user, host, signal);
    return renewIfDue(await load(), context, host, options);
  };
  return withLock(stored.file, work, signal, { suffix: '.renew' });
}

import type { ConnectOptions } from '../../client/options.js';
import { createSession, type Session } from '../../client/session.js';
import { formatMoment } from '../../core/duration.js';
import { amend, hasCode, type KubecredError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { quote } from '../../core/text.js';
import type { Credential } from '../../credentials/credential.js';
import { findExpiry } from '../../credentials/expiry.js';
import { askGateway, type GatewayLogin } from '../../gateway/control/caller.js';
import { fromProblem } from '../../gateway/control/protocol.js';
import { relayedError } from '../../kube/gateway-error.js';
import { canI, type Identity, whoAmI } from '../../kube/reviews.js';
import type { Target } from '../../kubeconfig/target.js';
import { note, printWarning } from '../output.js';

export interface AcceptedLogin {
  /** Absent before Kubernetes 1.28, where the server accepts the login without naming the caller. */
  readonly identity?: Identity;
  readonly expiresAt?: Date;
  /** Set if nothing renews the credential, and its end is near. */
  readonly expiry?: KubecredError;
}

async function review(session: Session, signal: AbortSignal): Promise<Identity | undefined> {
  try {
    return await whoAmI(session, { signal });
  } catch (error) {
    if (!hasCode(error, 'not-found', 'forbidden')) throw error;
    await canI(session, { verb: 'get', resource: 'pods' }, { signal });
    return undefined;
  }
}

/** Asks the API server who the caller is. `credential` is one that has just been fetched. */
export async function verifyLogin(
  target: Target,
  host: Host,
  options: ConnectOptions,
  signal: AbortSignal,
  credential?: Credential,
): Promise<AcceptedLogin> {
  const { requestTimeout, execTimeout } = options;
  const session = createSession(target, host, { requestTimeout, execTimeout });
  try {
    if (credential) session.credentials.seed(credential);
    await session.credentials.get(signal);
    const identity = await review(session, signal);
    const used = session.credentials.state().credential;
    return { identity, expiresAt: used?.expiresAt, expiry: used && findExpiry(session, used, host.clock.now())?.error };
  } catch (error) {
    const refused = session.credentials.state().credential;
    const expiry = refused && findExpiry(session, refused, host.clock.now());
    if (expiry?.hasExpired && hasCode(error, 'unauthorized', 'tls-client-rejected')) throw expiry.error;
    if (!hasCode(error, 'unauthorized')) throw error;
    const explained = refused && (await session.method.explainRefusal?.(refused));
    throw explained ? amend(explained, { status: 401 }) : amend(error, session.method.advise(error) ?? {});
  } finally {
    await session.close();
  }
}

/** As {@link verifyLogin}, for a target that is a gateway: the request is one that kubectl would send, and the gateway says the rest. */
export async function proveThroughGateway(
  target: Target,
  host: Host,
  { requestTimeout }: ConnectOptions,
  signal: AbortSignal,
): Promise<AcceptedLogin & { readonly login: GatewayLogin }> {
  const session = createSession(target, host, { requestTimeout });
  try {
    const identity = await review(session, signal).catch((error: unknown) =>
      Promise.reject(relayedError(error) ?? error),
    );
    const login = await askGateway(session, signal)('describe', {});
    const { expiresAt, expiry } = login;
    return {
      identity,
      login,
      expiresAt: expiresAt ? new Date(expiresAt) : undefined,
      expiry: expiry && fromProblem(expiry),
    };
  } finally {
    await session.close();
  }
}

export function reportLogin(context: string, proof: AcceptedLogin, host: Host): void {
  note(describeLogin(context, proof, host));
  if (proof.expiry) printWarning(proof.expiry);
}

export function describeLogin(context: string, { identity, expiresAt }: AcceptedLogin, { clock }: Host): string {
  const [where, who] = [context && ` to ${quote(context)}`, identity ? ` as ${quote(identity.username)}` : ''];
  return `Logged in${where}${who}.${expiresAt ? ` The credential expires ${formatMoment(expiresAt, clock.now())}.` : ''}`;
}

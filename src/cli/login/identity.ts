import type { ConnectOptions } from '../../client/options.js';
import { createSession, type Session } from '../../client/session.js';
import { formatMoment } from '../../core/duration.js';
import { amend, hasCode } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { quote } from '../../core/text.js';
import type { Credential } from '../../credentials/credential.js';
import { canI, type Identity, whoAmI } from '../../kube/reviews.js';
import type { Target } from '../../kubeconfig/target.js';

export interface Proof {
  /** Absent before Kubernetes 1.28, where the server accepts the login without naming the caller. */
  readonly identity?: Identity;
  readonly expiresAt?: Date;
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
export async function prove(
  target: Target,
  host: Host,
  options: ConnectOptions,
  signal: AbortSignal,
  credential?: Credential,
): Promise<Proof> {
  const { requestTimeout, execTimeout } = options;
  const session = createSession(target, host, { requestTimeout, execTimeout });
  try {
    if (credential) session.credentials.seed(credential);
    await session.credentials.get(signal);
    const identity = await review(session, signal);
    return { identity, expiresAt: session.credentials.state().credential?.expiresAt };
  } catch (error) {
    const refused = session.credentials.state().credential;
    if (!hasCode(error, 'unauthorized')) throw error;
    const explained = refused && (await session.method.explainRefusal?.(refused));
    throw explained ? amend(explained, { status: 401 }) : amend(error, session.method.advise(error) ?? {});
  } finally {
    await session.close();
  }
}

export function describeLogin(context: string, { identity, expiresAt }: Proof, { clock }: Host): string {
  const [where, who] = [context && ` to ${quote(context)}`, identity ? ` as ${quote(identity.username)}` : ''];
  return `Logged in${where}${who}.${expiresAt ? ` The credential expires ${formatMoment(expiresAt, clock.now())}.` : ''}`;
}

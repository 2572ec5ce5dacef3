import { amend, type KubecredError } from '../../core/error.js';
import { ANONYMOUS } from '../evidence/username.js';
import { explainForbidden, explainReviewFailed } from './delegation.js';
import type { Explain, Fault } from './fault.js';
import { explainIdentity } from './identity.js';
import { unanswered } from './client.js';
import { probeLog } from './probe.js';
import * as reach from './reach.js';
import * as serving from './serving.js';
import type { Symptom } from './symptom.js';

const EXPLANATIONS = {
  anonymous: explainIdentity,
  unauthorized: explainIdentity,
  forbidden: explainForbidden,
  'review-failed': explainReviewFailed,
  'no-ip': serving.explainNoIp,
  'name-mismatch': serving.explainNameMismatch,
  untrusted: serving.explainUntrusted,
  expired: serving.explainExpired,
  unusable: serving.explainUnusable,
  'no-certificate': serving.explainNoCertificate,
  refused: reach.explainRefused,
  silent: reach.explainSilent,
  unreachable: reach.explainUnreachable,
  tunnel: reach.explainTunnel,
  unresolved: reach.explainUnresolved,
  'no-address': reach.explainNoAddress,
  'node-missing': reach.explainNodeMissing,
  'pod-unknown': reach.explainPodUnknown,
  'debug-off': reach.explainDebugOff,
  other: reach.explainOther,
} satisfies Partial<Record<Symptom['kind'], Explain>>;

type Kind = keyof typeof EXPLANATIONS;

const UNVERIFIABLE: readonly Kind[] = ['no-ip', 'name-mismatch', 'untrusted', 'expired', 'unusable'];

function isExplained(kind: Symptom['kind']): kind is Kind {
  return kind in EXPLANATIONS;
}

/** The symptom that would show next, once this one is fixed. */
async function lookBehind({ client, subject, symptom }: Fault, kind: Kind): Promise<Symptom | undefined> {
  if (kind === 'review-failed' && symptom.user === ANONYMOUS) return { ...symptom, kind: 'anonymous' };
  if (!subject.pod || !UNVERIFIABLE.includes(kind)) return undefined;
  const next = await probeLog(client, subject.pod, true).catch(unanswered);
  // An old API server checks the certificate anyway.
  return next?.status !== undefined && !UNVERIFIABLE.some((other) => other === next.kind) ? next : undefined;
}

/** The fault's cause, and then those that it hides, so that one restart can fix them all. */
export async function explainFault(fault: Fault, kind: Kind): Promise<KubecredError[]> {
  const [error, symptom] = await Promise.all([EXPLANATIONS[kind](fault), lookBehind(fault, kind)]);
  if (!symptom || !isExplained(symptom.kind)) return [error];
  const hidden = await explainFault({ ...fault, symptom }, symptom.kind);
  const evidence = ['The fault above hides this one, which will show once that is fixed'];
  return [error, ...hidden.map((next, index) => (index === 0 ? amend(next, { evidence }) : next))];
}

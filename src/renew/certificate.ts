// Renews a client certificate through the cluster's signing API, logged in with the old one.
import type { X509Certificate } from 'node:crypto';
import { formatDuration } from '../core/duration.js';
import { amend, hasCode, KubecredError } from '../core/error.js';
import { quote } from '../core/text.js';
import { describeGrant } from '../issue/bindings.js';
import { isMastersRefusal, MASTERS } from '../issue/certificate.js';
import { findLackingRights, planSigningRequest, requestCertificate } from '../issue/csr.js';
import { isLoginGroup, type LoginGroup } from '../issue/login-group.js';
import { recordRenewal } from '../issue/record.js';
import { parseIssuedMark } from '../kube/issued-mark.js';
import { LONGEST_MS, SHORTEST_MS } from '../kube/token-request.js';
import { type ClientCertificate, holderOf, notAfter, notBefore, parseClientCertificate } from '../pki/certificates.js';
import { BACKDATE_MS, createSigningRequest, type Subject } from '../pki/create.js';
import { adviseCertificate, eksRegionOf } from './advice.js';
import { offerBinding, withBinding } from './masters.js';
import { planPair } from './pair.js';
import { proveRenewed } from './prove.js';
import { checkGain, type Renewal, type Renewed } from './renewal.js';
import { warnOfServer } from './server.js';
import { checkReplacement, type Replacement, replaceStored } from './stored.js';

const SIGN_TIMEOUT_MS = 20_000;
// Below this, the signer adds its five minutes of backdating to the lifetime (pkg/controller/certificates/signer).
const SHORT_MS = 8 * 3_600_000;

interface Signed {
  readonly certificate: ClientCertificate;
  readonly expiresAt: Date;
  /** What stands in for system:masters. */
  readonly group?: LoginGroup;
}

/** As long as the old one was given, so that a lifetime that was chosen to be short stays short. */
function durationFor(old: X509Certificate): number {
  const life = notAfter(old).getTime() - notBefore(old).getTime();
  return Math.min(Math.max(life < SHORT_MS ? life - BACKDATE_MS : life, SHORTEST_MS), LONGEST_MS);
}

/** Asked first, so that a timer without them leaves no request behind at each run. */
async function checkRights(renewal: Renewal, fix: string): Promise<void> {
  const evidence = (await findLackingRights(renewal)).map((right) => `It lacks ${right}`);
  if (evidence.length === 0) return;
  const summary = `${quote(renewal.session.target.context)} is not allowed to have its own certificate signed`;
  throw new KubecredError('forbidden', summary, { evidence, fix });
}

async function sign(renewal: Renewal, old: X509Certificate, subject: Subject | X509Certificate): Promise<Signed> {
  const { csr, key } = await createSigningRequest(subject);
  const request = planSigningRequest(holderOf(old).user ?? '', csr, durationFor(old));
  return parseClientCertificate(await requestCertificate(renewal, request, SIGN_TIMEOUT_MS), key.reveal(), {});
}

/** The same subject, or for system:masters an equal one. */
async function signAgain(renewal: Renewal, old: X509Certificate): Promise<Signed> {
  try {
    return await sign(renewal, old, old);
  } catch (error) {
    if (!isMastersRefusal(error)) throw error;
    const { user = '', groups } = holderOf(old);
    const group = await offerBinding(renewal, user);
    const organizations = [...groups.filter((name) => name !== MASTERS), ...group.groups];
    return { ...(await sign(renewal, old, { commonName: user, organizations })), group };
  }
}

function planCertificate({ config, user, session }: Renewal, { cert, key }: ClientCertificate): Promise<Replacement> {
  return planPair(config, user, { 'client-certificate': cert, 'client-key': key.reveal() }, session.host);
}

/** `issue list` knows what `issue` made, and what stands in for system:masters. */
async function record(renewal: Renewal, old: X509Certificate, { expiresAt, group }: Signed): Promise<string[]> {
  const { context, namespace } = renewal.session.target;
  const { user: name = '', groups: before } = holderOf(old);
  const groups = group ? [...before.filter((each) => each !== MASTERS), ...group.groups] : before;
  const mark = parseIssuedMark(renewal.config.contexts.get(context)?.fields);
  if (!groups.some(isLoginGroup) && mark?.subject !== name) return [];
  const issue = { expiresAt: expiresAt.toISOString(), groups, roles: group?.bindings.map(describeGrant) };
  return recordRenewal(renewal, { kind: 'User', name }, namespace, issue);
}

export async function renewCertificate(
  renewal: Renewal,
  old: X509Certificate,
  pair: ClientCertificate,
): Promise<Renewed> {
  const { session, signal, config } = renewal;
  const { target, host } = session;
  const fix = adviseCertificate(old, config, target);
  if (eksRegionOf(target)) throw new KubecredError('renew-unavailable', 'EKS signs no client certificates', { fix });
  await checkReplacement(await planCertificate(renewal, pair), signal);
  const signed = await checkRights(renewal, fix)
    .then(() => signAgain(renewal, old))
    .catch((error: unknown) => {
      const isRefusal = hasCode(error, 'csr-not-signed', 'csr-refused', 'forbidden', 'unauthorized', 'not-found');
      throw isRefusal ? amend(error, { fix }) : error;
    });
  const { certificate, expiresAt, group } = signed;
  const asked = durationFor(old);
  await checkGain(renewal, { before: notAfter(old), after: expiresAt, asked });
  const replacement = await planCertificate(renewal, certificate);
  await withBinding(renewal, group, () => proveRenewed(renewal, old, certificate, { isAdministrator: !!group, fix }));
  const replaced = await replaceStored(replacement, host, signal);

  const left = expiresAt.getTime() - host.clock.now();
  const isShorter = left < Math.min(asked, 365 * 86_400_000) * 0.9 - BACKDATE_MS;
  const warnings = [
    ...(isShorter ? [`The cluster granted ${formatDuration(left)}, of the ${formatDuration(asked)} asked for.`] : []),
    ...(await record(renewal, old, signed)),
    ...(await warnOfServer(renewal, notAfter(old), expiresAt)),
  ];
  return { ...replaced, what: 'client certificate', expiresAt, warnings };
}

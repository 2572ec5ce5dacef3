import type { X509Certificate } from 'node:crypto';
import { formatMoment } from '../../core/duration.js';
import type { KubecredError } from '../../core/error.js';
import { isFile } from '../../core/files.js';
import { quote } from '../../core/text.js';
import { loadKubeconfig } from '../../kubeconfig/load.js';
import { readPem } from '../../kubeconfig/named-files.js';
import { resolveTarget } from '../../kubeconfig/resolve.js';
import { holderOf, notAfter, parseCertificates } from '../../pki/certificates.js';
import { bindCommand, KUBELET_LOG } from './advice.js';
import { type Fault, faultError, nameKubelet } from './fault.js';
import { unanswered } from './client.js';
import { readiness } from './reach.js';
import { reviewAccess, type User } from './reviews.js';

const CREATE_REVIEWS = { verb: 'create', group: 'authorization.k8s.io', resource: 'subjectaccessreviews' };
const RENEW = 'give the kubelet a new credential for its node (with kubeadm: kubeadm kubeconfig user) and restart it';

/** The certificate in the kubelet's kubeconfig, if that is on this machine. It is only read, and never used. */
async function loadOwnCertificate({ client, kubelet }: Fault): Promise<X509Certificate | undefined> {
  const kubeconfig = kubelet?.get('kubeconfig')?.value;
  if (!kubeconfig || !isFile(kubeconfig)) return undefined;
  const { host } = client.session;
  const source = resolveTarget(await loadKubeconfig({ kubeconfig }, host), { kubeconfig }, host).auth.certificate?.cert;
  if (!source || ('file' in source && !isFile(source.file))) return undefined;
  return parseCertificates(await readPem('client-certificate', source))[0];
}

function userOf(certificate: X509Certificate): User {
  const { user = '', groups } = holderOf(certificate);
  return { user, groups: [...groups, 'system:authenticated'] };
}

/** The kubelet leaves authorization to the API server, and its own call to ask has failed. */
export async function explainReviewFailed(fault: Fault): Promise<KubecredError> {
  const { client, subject, kubelet } = fault;
  const cannotAsk = `${nameKubelet(subject)} cannot ask the API server who is authorized`;
  const origin = kubelet?.get('kubeconfig')?.origin;
  const certificate = await loadOwnCertificate(fault).catch(unanswered);
  const now = client.session.host.clock.now();
  if (certificate && notAfter(certificate).getTime() < now) {
    return faultError(fault, 'kubelet-credential-expired', `${cannotAsk}: its own certificate has expired`, {
      evidence: [
        `The certificate in ${kubelet?.get('kubeconfig')?.value} expired at ${formatMoment(notAfter(certificate), now)}`,
      ],
      origin,
      fix: `On the node, ${RENEW}. To have it renewed in time, set:\n  rotateCertificates: true`,
    });
  }

  const usual = { user: `system:node:${subject.node}`, groups: ['system:nodes', 'system:authenticated'] };
  const who = certificate ? userOf(certificate) : subject.node === undefined ? undefined : usual;
  const [review, notReady] = await Promise.all([who && reviewAccess(client, who, CREATE_REVIEWS), readiness(fault)]);
  if (who && certificate && review?.allowed === false) {
    return faultError(
      fault,
      'kubelet-review-forbidden',
      `${cannotAsk}: its user ${quote(who.user)} is not allowed to ask`,
      {
        evidence: [`The API server says that ${quote(who.user)} is not allowed to create subjectaccessreviews`],
        origin,
        fix: `Give the kubelet the user system:node:NAME in the group system:nodes, with Node in the API server's --authorization-mode. Or grant its present user the right:\n${bindCommand(client, 'system:auth-delegator', who.user)}`,
      },
    );
  }
  const reviewed =
    who && review
      ? [
          `${certificate ? 'Its user' : 'The usual user of this kubelet'}, ${quote(who.user)}, is${review.allowed ? '' : ' not'} allowed to create subjectaccessreviews`,
        ]
      : [];
  return faultError(fault, 'kubelet-review-failed', cannotAsk, {
    evidence: [
      ...notReady,
      ...reviewed,
      "These causes look the same from here: the kubelet's own credential is refused, its user lacks a right, or it cannot reach the API server",
    ],
    fix: [
      "The kubelet's log tells which. On the node:",
      KUBELET_LOG,
      `If it says Unauthorized, ${RENEW}.`,
      'If it says "subjectaccessreviews ... is forbidden", bind the user it names to the ClusterRole system:auth-delegator, or give the kubelet the user system:node:NAME.',
    ].join('\n'),
  });
}

/** The kubelet asked the API server about the API server's own user, and was told no. */
export function explainForbidden(fault: Fault): KubecredError {
  const { client, subject, symptom } = fault;
  const user = symptom.user === undefined ? '' : ` ${quote(symptom.user)}`;
  return faultError(
    fault,
    'kubelet-forbidden',
    `the API server's user${user} is not allowed to use ${nameKubelet(subject)}`,
    {
      fix: [
        "The user is the common name of the API server's --kubelet-client-certificate. Check that, and bind it:",
        bindCommand(client, 'system:kubelet-api-admin', symptom.user ?? 'USER'),
        'A kubelet remembers a refusal for 30 s by default.',
      ].join('\n'),
    },
  );
}

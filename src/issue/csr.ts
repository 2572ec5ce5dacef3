import { randomUUID } from 'node:crypto';
import * as v from 'valibot';
import { askApi, callApi } from '../kube/api.js';
import { formatDuration } from '../core/duration.js';
import { amend, hasCode, KubecredError } from '../core/error.js';
import { sleep } from '../core/wait.js';
import { toBase64 } from '../kubeconfig/write.js';
import { deriveName } from '../kube/names.js';
import { createObject, describeObject, objectPath, type StoredObject, type Writer } from '../kube/objects.js';
import { type Manifest, planMetadata } from '../kube/manifests.js';
import { canI, type ResourceAttributes } from '../kube/reviews.js';

const SIGNER = 'kubernetes.io/kube-apiserver-client';
const WITHOUT_SIGNER = "sign with the cluster's client CA:\n  --ca-cert FILE --ca-key FILE";

const REQUESTS = { group: 'certificates.k8s.io', resource: 'certificatesigningrequests' };

const SIGNING_RIGHTS: readonly ResourceAttributes[] = [
  { ...REQUESTS, verb: 'create' },
  { ...REQUESTS, verb: 'get' },
  { ...REQUESTS, verb: 'update', subresource: 'approval' },
  { ...REQUESTS, verb: 'approve', resource: 'signers', name: SIGNER },
];

const conditionSchema = v.object({ type: v.string(), reason: v.optional(v.string()), message: v.optional(v.string()) });
const progressSchema = v.object({
  status: v.object({ certificate: v.nullish(v.string()), conditions: v.nullish(v.array(conditionSchema), []) }),
});

/** The rights that {@link requestCertificate} needs and the caller lacks, such as `"create" on certificatesigningrequests`. */
export async function findLackingRights({ session, signal }: Writer): Promise<string[]> {
  const isAllowed = async (right: ResourceAttributes): Promise<boolean> => {
    if ((await canI(session, right, { signal })).allowed) return true;
    // The server also accepts a right to all the signers of a domain.
    return right.name === SIGNER && isAllowed({ ...right, name: 'kubernetes.io/*' });
  };
  const answers = await Promise.all(SIGNING_RIGHTS.map(isAllowed));
  return SIGNING_RIGHTS.filter((_, index) => !answers[index]).map(
    ({ verb, resource, subresource, name }) =>
      `"${verb}" on ${[resource, subresource ?? name].filter(Boolean).join('/')}`,
  );
}

/** Each run has a key of its own, and so a request of its own. */
export function planSigningRequest(user: string, csr: string, duration: number): Manifest {
  return {
    apiVersion: 'certificates.k8s.io/v1',
    kind: 'CertificateSigningRequest',
    metadata: planMetadata(deriveName([user], [randomUUID()])),
    spec: {
      request: toBase64(csr),
      signerName: SIGNER,
      usages: ['digital signature', 'client auth'],
      expirationSeconds: Math.round(duration / 1000),
    },
  };
}

async function approve({ session, signal }: Writer, request: Manifest, stored: StoredObject): Promise<void> {
  const conditions = [
    { type: 'Approved', status: 'True', reason: 'KubecredIssue', message: 'Approved by its requester' },
  ];
  const call = { method: 'PUT', path: `${objectPath(request)}/approval`, body: { ...stored, status: { conditions } } };
  await callApi(session, { ...call, signal }, v.unknown()).catch((error: unknown) => {
    // One of the cluster's own approvers decided first.
    if (hasCode(error, 'conflict')) return;
    if (!hasCode(error, 'forbidden')) throw error;
    throw amend(error, {
      fix: `You need "update" on certificatesigningrequests/approval and "approve" on the signer ${SIGNER}. Or ${WITHOUT_SIGNER}`,
    });
  });
}

async function awaitCertificate({ session, signal }: Writer, request: Manifest, timeout: number): Promise<string> {
  const started = performance.now();
  for (let pause = 25; ; pause = Math.min(pause * 2, 500)) {
    const { status } = await callApi(session, { path: objectPath(request), signal }, progressSchema);
    if (status.certificate) return Buffer.from(status.certificate, 'base64').toString();
    const refusal = status.conditions.find(({ type }) => type === 'Denied' || type === 'Failed');
    if (refusal) {
      throw new KubecredError(
        'csr-refused',
        `the certificate request ${refusal.type === 'Denied' ? 'was denied' : 'failed'}`,
        {
          evidence: [`The reason given: ${[refusal.reason, refusal.message].filter(Boolean).join(': ') || 'none'}`],
          fix: `Ask for what the cluster's policy allows, or ${WITHOUT_SIGNER}`,
        },
      );
    }
    if (performance.now() - started >= timeout) {
      throw new KubecredError(
        'csr-not-signed',
        `the certificate request was not signed within ${formatDuration(timeout)}`,
        {
          evidence: [
            'Signing takes a kube-controller-manager with a cluster signing key, and some clusters, such as EKS, do not sign',
          ],
          fix: `Wait longer with --sign-timeout, issue a service account instead, or ${WITHOUT_SIGNER}`,
        },
      );
    }
    await sleep(pause, signal);
  }
}

/** Submits and approves the request, and returns the certificate's PEM. The request is then deleted, signed or not. */
export async function requestCertificate(writer: Writer, request: Manifest, timeout: number): Promise<string> {
  const own: Writer = { ...writer, created: [] };
  const stored = await createObject(own, request);
  // This runs after an interrupt too. Where it is not allowed, the cluster clears old requests itself.
  const remove = async (): Promise<boolean> => {
    const call = { method: 'DELETE', path: objectPath(request), timeout: 5000 };
    const removed = (await askApi(writer.session, call).catch(() => undefined))?.status === 200;
    if (!removed) writer.created.push(...own.created);
    return removed;
  };
  try {
    await approve(writer, request, stored);
    const certificate = await awaitCertificate(writer, request, timeout);
    await remove();
    return certificate;
  } catch (error) {
    if (!(await remove()) || !(error instanceof KubecredError)) throw error;
    throw amend(error, { evidence: [`Created, and deleted again: ${describeObject(request)}`] });
  }
}

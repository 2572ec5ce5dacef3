import * as v from 'valibot';
import type { KubecredError } from '../../core/error.js';
import { shellCommand } from '../../core/shell-command.js';
import { KUBELET_LOG } from './advice.js';
import { type Fault, faultError, nameKubelet } from './fault.js';
import type { ProbeClient } from './client.js';

const SIGNER = 'kubernetes.io/kubelet-serving';
const LIST_REQUESTS = ['get', 'csr', '--field-selector', `spec.signerName=${SIGNER}`];

const requestsSchema = v.object({
  items: v.array(
    v.object({
      metadata: v.object({ name: v.string(), creationTimestamp: v.optional(v.string(), '') }),
      spec: v.object({ username: v.optional(v.string()) }),
      status: v.optional(
        v.object({
          certificate: v.optional(v.string()),
          conditions: v.nullish(v.array(v.object({ type: v.string() })), []),
        }),
        {},
      ),
    }),
  ),
});

function reissue({ client }: Fault, wanted: string): string {
  return [
    `Give the kubelet a serving certificate ${wanted}, signed by the CA in the API server's --kubelet-certificate-authority. Set it as tlsCertFile and tlsPrivateKeyFile, or remove those two and have the kubelet request one:`,
    '  serverTLSBootstrap: true',
    'Restart the kubelet. Its request, if it makes one, waits for your approval in:',
    client.command('kubectl', ...LIST_REQUESTS),
  ].join('\n');
}

function certificateOf({ subject }: Fault): string {
  return `the certificate of ${nameKubelet(subject)}`;
}

export function explainNoIp(fault: Fault): KubecredError {
  const address = /validate certificate for (\S+) because/.exec(fault.symptom.said)?.[1] ?? "the node's IP address";
  const configured = fault.kubelet?.get('tls-cert-file');
  const issuer =
    configured?.value === ''
      ? `${fault.kubelet?.source} sets no tlsCertFile, so the kubelet signed its own certificate`
      : 'This error comes first, so the signer may be untrusted too: a kubelet signs its own certificate by default';
  return faultError(fault, 'kubelet-serving-no-ip', `${certificateOf(fault)} holds no IP address`, {
    evidence: [issuer],
    origin: configured?.origin,
    fix: reissue(fault, `for ${address}`),
  });
}

export function explainNameMismatch(fault: Fault): KubecredError {
  const wanted = /(?:, not|wanted to match) ([\w.:-]+)/.exec(fault.symptom.said)?.[1] ?? "the node's address";
  return faultError(fault, 'kubelet-serving-name-mismatch', `${certificateOf(fault)} is not for ${wanted}`, {
    fix: reissue(fault, `for ${wanted}`),
  });
}

export function explainUntrusted(fault: Fault): KubecredError {
  return faultError(
    fault,
    'kubelet-serving-untrusted',
    `the API server does not trust the signer of ${certificateOf(fault)}`,
    {
      fix: reissue(fault, "for the node's address"),
    },
  );
}

export function explainExpired(fault: Fault): KubecredError {
  const { said } = fault.symptom;
  const state = said.includes(' is after ')
    ? 'has expired'
    : said.includes(' is before ')
      ? 'is not valid yet'
      : 'has expired or is not valid yet';
  const clocks =
    state === 'has expired' ? '' : 'Check the clocks of the node and of the API server. If they are right:\n';
  return faultError(fault, 'kubelet-serving-expired', `${certificateOf(fault)} ${state}`, {
    fix: clocks + reissue(fault, 'that is valid today'),
  });
}

export function explainUnusable(fault: Fault): KubecredError {
  return faultError(fault, 'kubelet-serving-invalid', `the API server cannot accept ${certificateOf(fault)}`, {
    fix: reissue(fault, 'that is for server authentication'),
  });
}

/** What became of the node's newest request for a serving certificate. */
async function adviseOnRequest(client: ProbeClient, node: string | undefined): Promise<{ seen: string; fix: string }> {
  const path = `/apis/certificates.k8s.io/v1/certificatesigningrequests?fieldSelector=${encodeURIComponent(`spec.signerName=${SIGNER}`)}`;
  const requests = node === undefined ? undefined : (await client.tryGet({ path }, requestsSchema))?.items;
  const user = `system:node:${node ?? 'NAME'}`;
  if (!requests) {
    return {
      seen: 'A kubelet with serverTLSBootstrap answers so until its request is approved; the requests could not be listed',
      fix: `Have an administrator find the pending request of ${user}, and approve it with kubectl certificate approve:\n  ${shellCommand('kubectl', ...LIST_REQUESTS)}`,
    };
  }
  const newest = requests
    .filter(({ spec }) => spec.username === user)
    .sort((a, b) => b.metadata.creationTimestamp.localeCompare(a.metadata.creationTimestamp))[0];
  const askAgain = `Read the kubelet's log on the node, then restart it, so that it asks for a certificate:\n${KUBELET_LOG}`;
  if (!newest) return { seen: `${user} has no request for a serving certificate`, fix: askAgain };

  const { name } = newest.metadata;
  const states = newest.status.conditions.map(({ type }) => type);
  const request = `The request ${name} of ${user}`;
  const describe = client.command('kubectl', 'describe', `csr/${name}`);
  if (states.length === 0) {
    const approve = client.command('kubectl', 'certificate', 'approve', `csr/${name}`);
    return {
      seen: `${request} is pending; Kubernetes never approves these by itself`,
      fix: `Check that the request names only this node's addresses, and approve it:\n${describe}\n${approve}`,
    };
  }
  if (newest.status.certificate)
    return { seen: `${request} is issued, but the kubelet does not use it`, fix: askAgain };
  const refusal = states.find((state) => state !== 'Approved');
  if (refusal)
    return {
      seen: `${request} is ${refusal}`,
      fix: `See why, and restart the kubelet for a new request:\n${describe}`,
    };
  return {
    seen: `${request} is approved, but nothing has signed it`,
    fix: 'Run kube-controller-manager with --cluster-signing-cert-file and --cluster-signing-key-file.',
  };
}

export async function explainNoCertificate(fault: Fault): Promise<KubecredError> {
  const { seen, fix } = await adviseOnRequest(fault.client, fault.subject.node);
  const summary = `${nameKubelet(fault.subject)} has no serving certificate`;
  return faultError(fault, 'kubelet-serving-certificate-missing', summary, { evidence: [seen], fix });
}

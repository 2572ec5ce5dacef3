import * as v from 'valibot';
import { callApi } from '../kube/api.js';
import { ignoring, usageError } from '../core/error.js';
import { resolveFromCwd } from '../core/host.js';
import { loadUpstream } from '../kubeconfig/marker.js';
import { parseCertificates } from '../pki/certificates.js';
import { loadAdvertisedCluster } from '../kube/advertise.js';
import { describeGrant, listBindings } from './bindings.js';
import { planCertificate } from './certificate.js';
import { bindLoginGroup, planLoginGroup } from './login-group.js';
import { findNameBindings } from './name-bindings.js';
import type { Writer } from '../kube/objects.js';
import { checkIssueOptions, type IssuedKubeletClient, type IssueKubeletClientOptions } from './options.js';
import { asAdministrator, createdAmong, deletions } from './prepare.js';
import { checkReplaceable, writeOutput } from './private-file.js';
import { recordIssue } from './record.js';
import { checkRoles } from '../kube/roles.js';
import { checkDuration } from '../kube/token-request.js';

const YEAR_MS = 365 * 86_400_000;
// kubeadm's name for it, which policies and audit rules already know.
const USER = 'kube-apiserver-kubelet-client';
const GRANTS = { clusterRoles: ['system:kubelet-api-admin'], clusterWide: true };

type KubeletSetup = Pick<IssuedKubeletClient, 'apiServerFlags' | 'kubeletConfig' | 'kubeletFlags'>;

function settingsFor(certFile: string, keyFile: string, caFile: string): KubeletSetup {
  return {
    apiServerFlags: { 'kubelet-client-certificate': certFile, 'kubelet-client-key': keyFile },
    kubeletConfig: {
      authentication: { anonymous: { enabled: false }, x509: { clientCAFile: caFile } },
      authorization: { mode: 'Webhook' },
    },
    kubeletFlags: { 'anonymous-auth': 'false', 'client-ca-file': caFile, 'authorization-mode': 'Webhook' },
  };
}

/** The API server publishes its --client-ca-file, which need not be the CA of its own serving certificate. */
async function loadPublishedClientCa({ session, signal }: Writer): Promise<string> {
  const path = '/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication';
  const schema = v.object({ data: v.optional(v.object({ 'client-ca-file': v.optional(v.string()) })) });
  const map = await callApi(session, { path, signal }, schema).catch(ignoring('forbidden', 'not-found'));
  return map?.data?.['client-ca-file'] ?? '';
}

/** Only the CA that signed, so that kubelets trust no more than they must. */
function findIssuer(certificate: string, candidates: string): string | undefined {
  const [leaf] = parseCertificates(certificate);
  return parseCertificates(candidates)
    .filter((ca) => leaf?.verify(ca.publicKey))
    .sort((a, b) => Date.parse(b.validTo) - Date.parse(a.validTo))[0]
    ?.toString();
}

async function issue(
  writer: Writer,
  options: IssueKubeletClientOptions,
  duration: number,
): Promise<IssuedKubeletClient> {
  const { session, signal } = writer;
  const inOut = (name: string): string => resolveFromCwd(session.host, options.out, name);
  const files = [
    inOut('apiserver-kubelet-client.crt'),
    inOut('apiserver-kubelet-client.key'),
    inOut('kubelet-client-ca.crt'),
  ] as const;
  const [certFile, keyFile, caFile] = files;
  const cluster = await loadAdvertisedCluster(session);
  // PEM readers skip text between blocks. This line tells a rerun which files are its own.
  const mark = `# kubecred/issued version 1: ${USER} at ${cluster.server}\n`;
  for (const file of files) await checkReplaceable(file, options.force, (text) => text.endsWith(mark));
  const existing = (await listBindings(writer)).items;
  const own = planLoginGroup(USER, 'default', GRANTS, existing);
  const { groups, bindings } = own;
  const signing = await planCertificate(writer, { ...options, name: USER, groups, duration });
  await checkRoles(session, 'default', GRANTS, signal);
  const objects = [...signing.requests, ...bindings];
  const revoke = deletions([...bindings, ...findNameBindings(USER, existing)], session, options);
  const plan = { username: USER, objects, duration, revoke, ...settingsFor(...files) };
  if (options.dryRun) return { ...plan, created: [], warnings: [] };

  const { certificate, granted } = await signing.issue(await loadUpstream(session.target));
  const known = [signing.authority?.certificate.toString(), certificate.cert, cluster.certificateAuthority].join('\n');
  const ca = findIssuer(certificate.cert, known) ?? findIssuer(certificate.cert, await loadPublishedClientCa(writer));
  await bindLoginGroup(writer, own);
  if (ca) await writeOutput(caFile, ca + mark);
  await writeOutput(keyFile, certificate.key.reveal() + mark);
  await writeOutput(certFile, certificate.cert + mark);
  const warnings = ca ? [] : [`The CA that signed was not found. Copy the API server's --client-ca-file to ${caFile}.`];
  const record = {
    expiresAt: granted.expiresAt.toISOString(),
    roles: bindings.map(describeGrant),
    groups: [...groups],
  };
  warnings.push(...(await recordIssue(writer, { kind: 'User', name: USER }, record)));
  return { ...plan, created: createdAmong(objects, writer), granted, warnings };
}

export async function issueKubeletClient(options: IssueKubeletClientOptions): Promise<IssuedKubeletClient> {
  checkIssueOptions(options);
  const { out, duration = YEAR_MS } = options;
  if (!out) throw usageError('the certificate and its key need a directory', 'Name one with --out DIR.');
  checkDuration(duration);
  return asAdministrator(options, (writer) => issue(writer, options, duration));
}

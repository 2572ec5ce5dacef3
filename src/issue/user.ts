import { toBase64 } from '../kubeconfig/write.js';
import { describeGrant, listBindings } from './bindings.js';
import { bindLoginGroup, planLoginGroup } from './login-group.js';
import { checkNameBindings, findNameBindings } from './name-bindings.js';
import { recordIssue } from './record.js';
import { planCertificate } from './certificate.js';
import { saveKubeconfig } from './destination.js';
import { checkName } from '../kube/names.js';
import type { Writer } from '../kube/objects.js';
import { checkIssueOptions, type IssuedKubeconfig, type IssueUserOptions } from './options.js';
import { asAdministrator, checkCluster, createdAmong, deletions, prepareOutput } from './prepare.js';
import { checkDuration } from '../kube/token-request.js';

const MONTH_MS = 30 * 86_400_000;
const MASTERS = 'The group system:masters bypasses RBAC: only replacing the CA takes its rights away before expiry.';

async function issue(writer: Writer, options: IssueUserOptions, duration: number): Promise<IssuedKubeconfig> {
  const { session, signal } = writer;
  const { name } = options;
  const subject = { kind: 'User', name } as const;
  const prepared = await prepareOutput(writer, options, { subject, shortName: name });
  const existing = await listBindings(writer);
  const own = planLoginGroup(name, session.target.namespace, options, existing.items);
  const { bindings } = own;
  const byName = findNameBindings(name, existing.items);
  checkNameBindings(writer, name, byName, bindings);
  const groups = [...new Set([...(options.groups ?? []), ...own.groups])];
  const signing = await planCertificate(writer, { ...options, groups, duration });
  const objects = [...signing.requests, ...bindings];
  const checked = await checkCluster(writer, options, prepared, { subject, groups, objects, existing });
  const { login, destination } = prepared;
  const plan = {
    username: name,
    objects,
    duration,
    revoke: deletions([...bindings, ...byName], session, options),
    context: login.name,
    file: destination?.file,
    warnings: [...checked.warnings, ...(groups.includes('system:masters') ? [MASTERS] : [])],
  };
  if (options.dryRun) return { ...plan, created: [] };

  // The certificate comes first: if signing fails, no binding is left behind.
  const { certificate, granted } = await signing.issue(checked.endpoint);
  await bindLoginGroup(writer, own);
  const user = {
    'client-certificate-data': toBase64(certificate.cert),
    'client-key-data': toBase64(certificate.key.reveal()),
  };
  const kubeconfig = await saveKubeconfig(destination, { ...login, user }, signal);
  const record = { expiresAt: granted.expiresAt.toISOString(), roles: bindings.map(describeGrant), groups };
  const warnings = [...plan.warnings, ...(await recordIssue(writer, subject, record))];
  return { ...plan, created: createdAmong(objects, writer), granted, kubeconfig, warnings };
}

export async function issueUser(options: IssueUserOptions): Promise<IssuedKubeconfig> {
  checkIssueOptions(options);
  const { name, groups = [], duration = MONTH_MS } = options;
  checkName('text', 'user', name);
  for (const group of groups) checkName('text', 'group', group);
  checkDuration(duration);
  return asAdministrator(options, (writer) => issue(writer, options, duration));
}

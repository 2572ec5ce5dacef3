import type { Session } from '../client/session.js';
import { hasCode, usageError } from '../core/error.js';
import { resolveFromCwd } from '../core/host.js';
import type { Secret } from '../core/secret.js';
import { listNames } from '../core/text.js';
import { reviewToken } from '../kube/reviews.js';
import { parseJwt } from '../pki/jwt.js';
import { saveKubeconfig } from './destination.js';
import { awaitRevocation, planRoleChange } from './account-roles.js';
import { describeGrant, listBindings } from './bindings.js';
import { planTokenHandle } from './list.js';
import { recordIssue } from './record.js';
import { ensureRole, planRules } from './rules.js';
import { loadRules } from '../kube/rules-file.js';
import { checkName } from '../kube/names.js';
import { deleteObject, deleteObjects, ensureObject, type Writer } from '../kube/objects.js';
import { checkIssueOptions, type IssuedKubeconfig, type IssueServiceAccountOptions } from './options.js';
import { planServiceAccount, serviceAccountUser } from '../kube/manifests.js';
import { asAdministrator, checkCluster, createdAmong, deletions, prepareOutput } from './prepare.js';
import { checkReplaceable, writeOutput } from './private-file.js';
import { type Proof, proveCredential } from './prove.js';
import { checkDuration, mintToken } from '../kube/token-request.js';

const DAY_MS = 86_400_000;

/** A token for other audiences only cannot log in, so the administrator asks the server about it. Returns warnings. */
async function proveToken(
  session: Session,
  token: Secret,
  audiences: readonly string[],
  proof: Omit<Proof, 'auth' | 'fix'>,
): Promise<string[]> {
  const fix =
    audiences.length > 0
      ? "Add an --audience that is among the API server's --api-audiences, or leave --audience out."
      : 'Use an address that leads straight to this API server. A proxy with logins of its own may refuse tokens.';
  try {
    await proveCredential(session, { ...proof, auth: { token }, fix });
    return [];
  } catch (error) {
    if (audiences.length === 0 || !hasCode(error, 'new-credential-rejected')) throw error;
    const review = await reviewToken(session, token, audiences, { signal: proof.signal }).catch(() => undefined);
    if (review?.user?.username !== proof.username) throw error;
    return [
      `The token is valid for the audience ${listNames(audiences)} only: the API server refuses it as a login. ${fix}`,
    ];
  }
}

async function issue(writer: Writer, options: IssueServiceAccountOptions, duration: number): Promise<IssuedKubeconfig> {
  const { session, signal } = writer;
  const { name, audiences = [], tokenOut } = options;
  const { namespace } = session.target;
  const { roles, clusterRoles, clusterWide, changeRoles } = options;
  const absolute = (path: string): string => resolveFromCwd(session.host, path);
  const subject = { kind: 'ServiceAccount', name, namespace } as const;
  const { account, ...named } = planServiceAccount({ name, namespace, roles, clusterRoles, clusterWide });
  const fromFile = planRules(subject, options.rules ? await loadRules(absolute(options.rules), namespace) : []);
  const bindings = [...named.bindings, ...fromFile.bindings];
  const handle = planTokenHandle(name, namespace);
  const objects = [account, ...fromFile.roles, ...bindings, handle];
  const username = serviceAccountUser(namespace, name);
  const prepared = await prepareOutput(writer, options, { subject, shortName: `${name}.${namespace}` });
  const { login, destination } = prepared;
  const tokenFile = tokenOut && absolute(tokenOut);
  if (tokenFile && tokenFile === destination?.file) {
    throw usageError('the token and the kubeconfig cannot share a file', 'Give --token-out a path of its own.');
  }
  if (tokenFile) await checkReplaceable(tokenFile, options.force, (text) => parseJwt(text.trim())?.sub === username);
  const { items, complete } = await listBindings(writer);
  const change = await planRoleChange(writer, { account: subject, asked: bindings, existing: items, changeRoles });
  const existing = { items: items.filter((binding) => !change.obsolete.includes(binding)), complete };
  const { endpoint, ...checked } = await checkCluster(writer, options, prepared, { subject, objects, existing });
  const warnings = [...checked.warnings, ...change.warnings];
  const revoke = deletions([handle], session, options);
  const plan = { username, objects, duration, revoke, context: login.name, file: destination?.file };
  if (options.dryRun) return { ...plan, created: [], warnings };

  if (change.handle) await deleteObject(session, change.handle, signal);
  await awaitRevocation(writer, change);
  const { uid } = (await ensureObject(writer, account)).metadata;
  for (const role of fromFile.roles) await ensureRole(writer, role);
  for (const binding of bindings) await ensureObject(writer, binding);
  const boundTo = (await ensureObject(writer, handle)).metadata;
  const spec = { namespace, name, uid, duration, audiences, boundTo };
  const { token, ...granted } = await mintToken(session, spec, { signal });
  const limits = await proveToken(session, token, audiences, { endpoint, username, signal });
  await deleteObjects(writer, change.obsolete);
  if (tokenFile) await writeOutput(tokenFile, token.reveal());
  const user = tokenFile ? { tokenFile } : { token: token.reveal() };
  const kubeconfig = await saveKubeconfig(destination, { ...login, user }, signal);
  const record = {
    expiresAt: granted.expiresAt.toISOString(),
    roles: bindings.map(describeGrant),
    handle: boundTo.uid,
  };
  const all = [...warnings, ...limits, ...(await recordIssue(writer, subject, record))];
  return { ...plan, created: createdAmong(objects, writer), granted, kubeconfig, warnings: all };
}

export async function issueServiceAccount(options: IssueServiceAccountOptions): Promise<IssuedKubeconfig> {
  checkIssueOptions(options);
  const { name, duration = DAY_MS, audiences = [] } = options;
  checkName('subdomain', 'service account', name);
  for (const audience of audiences) checkName('text', 'audience', audience);
  checkDuration(duration);
  return asAdministrator(options, (writer) => issue(writer, options, duration));
}

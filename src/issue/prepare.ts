import type { ConnectOptions } from '../client/options.js';
import { openSession } from '../client/open.js';
import type { Session } from '../client/session.js';
import { KubecredError } from '../core/error.js';
import { resolveFromCwd } from '../core/host.js';
import { shellCommand } from '../core/shell-command.js';
import type { Endpoint } from '../kubeconfig/target.js';
import { type AdvertisedCluster, clusterFields, loadAdvertisedCluster } from '../kube/advertise.js';
import { loadClusterName } from '../kubeconfig/marker.js';
import { issueArguments } from './arguments.js';
import { type Binding, bindingsOf, type Listed, reportOtherRights, usernameOf } from './bindings.js';
import { checkDestination, type OutputKubeconfig, resolveDestination } from './destination.js';
import type { Login } from './login.js';
import { checkName } from '../kube/names.js';
import { kubectlCommand, type ObjectRef, type Writer, withWriter } from '../kube/objects.js';
import type { IssueOptions, OutputOptions } from './options.js';
import type { Manifest, RbacSubject } from '../kube/manifests.js';
import { resolveProofEndpoint } from './prove.js';
import { checkNamespace, checkRoles } from '../kube/roles.js';

export interface Prepared {
  /** Still without a credential. */
  readonly login: Login;
  readonly destination?: OutputKubeconfig;
  readonly cluster: AdvertisedCluster;
}

export interface Checked {
  /** Where to prove the credential. */
  readonly endpoint: Endpoint;
  readonly warnings: readonly string[];
}

export interface Holder {
  readonly subject: RbacSubject;
  /** A certificate's. */
  readonly groups?: readonly string[];
  readonly objects: readonly Manifest[];
  /** The cluster's bindings, without those that this run will delete. */
  readonly existing: Listed<Binding>;
}

/** Runs `work` as the administrator that the options choose. */
export async function asAdministrator<T>(
  options: ConnectOptions & Pick<OutputOptions, 'signal'>,
  work: (writer: Writer) => Promise<T>,
): Promise<T> {
  const session = await openSession(options);
  return withWriter(session, options.signal, work).finally(() => session.close());
}

/** Commands that delete the objects from the cluster that the options chose. */
export function deletions(objects: readonly ObjectRef[], session: Session, { kubeconfig }: ConnectOptions): string[] {
  const chosen = kubeconfig ? ` ${shellCommand('--kubeconfig', resolveFromCwd(session.host, kubeconfig))}` : '';
  return objects.map((object) => kubectlCommand(session, 'delete', object) + chosen);
}

export function createdAmong(objects: readonly Manifest[], { created }: Writer): Manifest[] {
  return objects.filter(({ metadata }) => created.some((object) => object.metadata === metadata));
}

function checkOtherRights({ subject, groups = [], objects, existing: { items, complete } }: Holder): string[] {
  const asked = objects.filter(({ kind }) => kind.endsWith('Binding'));
  const unseen =
    'You are not allowed to list all role bindings, so the new credential may have more rights than were asked for. "kubectl auth can-i --list" with it shows them.';
  return [...reportOtherRights(bindingsOf(items, subject, groups), asked), ...(complete ? [] : [unseen])];
}

function unverifiedError({ target }: Session): KubecredError {
  return new KubecredError('server-unverified', 'the context does not verify the server, so the new login would not', {
    origin: target.endpoint.origin,
    evidence: ['insecure-skip-tls-verify is set, so anyone on the way could take the new credential'],
    fix: "Name the cluster's CA with --certificate-authority FILE. To issue a login that does not verify the server, pass --insecure-skip-tls-verify.",
  });
}

/** Every check that needs no request. `shortName` is for the name of the context. */
export async function prepareOutput(
  { session }: Writer,
  options: IssueOptions,
  holder: { readonly subject: RbacSubject; readonly shortName: string },
): Promise<Prepared> {
  const { signal, contextName } = options;
  const { namespace } = session.target;
  if (contextName !== undefined) checkName('text', 'context', contextName);
  const cluster = await loadAdvertisedCluster(session, options.advertiseServer);
  if (cluster.insecure && !options.insecureSkipTlsVerify) throw unverifiedError(session);
  const name =
    contextName ?? `${holder.shortName}@${(await loadClusterName(session.target)) || new URL(cluster.server).hostname}`;
  const args = issueArguments(
    holder.subject.kind === 'User' ? 'user' : 'serviceaccount',
    options,
    namespace,
    session.host,
  );
  const login = {
    name,
    namespace,
    subject: usernameOf(holder.subject),
    args,
    cluster: clusterFields(cluster),
    user: {},
  };
  const destination = await resolveDestination(options, session.host);
  if (destination) await checkDestination(destination, login, signal);
  return { login, destination, cluster };
}

/** Every check that needs requests but no write, so that bad input leaves nothing behind. */
export async function checkCluster(
  { session, signal }: Writer,
  options: IssueOptions,
  { cluster }: Prepared,
  holder: Holder,
): Promise<Checked> {
  const { namespace } = session.target;
  for (const used of new Set(holder.objects.flatMap(({ metadata }) => metadata.namespace ?? []))) {
    await checkNamespace(session, used, signal);
  }
  await checkRoles(session, namespace, options, signal);
  const { endpoint, warnings } = await resolveProofEndpoint(session, cluster, signal);
  const rights = checkOtherRights(holder);
  return { endpoint, warnings: [...cluster.warnings, ...warnings, ...rights] };
}

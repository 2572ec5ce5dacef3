import { KubecredError, usageError } from '../../core/error.js';
import { listNames, quote } from '../../core/text.js';
import { checkName } from '../../kube/names.js';
import { describeObject } from '../../kube/objects.js';
import { type Grants, type Manifest, planBindings } from '../../kube/manifests.js';
import { checkDuration } from '../../kube/token-request.js';
import { CONSUMER_NAMES, CONSUMERS, type ConsumerName } from '../consumers/index.js';
import { checkLinkName, LINK_TYPE, type LinkRef, linkCommand, RENEWER_NAMESPACE } from '../names.js';
import { type Link, type LinkTarget, MOST_TARGETS, parseLink, type RenewerMode, targetKey } from '../record.js';
import { DAY } from '../schedule.js';
import { loadSecret, type SecretObject, secretRef } from '../secrets.js';
import { type Admins, leadsToRemote, loadAddress, loadClusterUid, loadLinkId } from './admins.js';
import type { Draft } from './draft.js';
import { type Established, establish } from './establish.js';
import { planCompanions, planControllerRights, planLocalNamespaces, planRecord, planTarget } from './plan-local.js';
import { baseName, planGeneration, planNamespaces, planWorker, planWorkerBindings } from './plan-remote.js';
import { planPolicy } from './policy.js';
import { preflight } from './preflight.js';

/** For a link that exists, whatever is left out stays as it is, and roles and consumers are added to its own. */
export interface AddRequest extends LinkRef, Grants {
  readonly consumers: readonly string[];
  /** Where the consumers run. */
  readonly consumerNamespace: string;
  readonly remoteNamespace?: string;
  /** An existing account, in place of a dedicated worker. */
  readonly serviceAccount?: string;
  readonly renewer?: RenewerMode;
  /** Milliseconds. */
  readonly duration?: number;
  readonly admissionPolicy?: boolean;
  readonly advertiseServer?: string;
  readonly verifyAddress?: boolean;
}

function toConsumerName(name: string): ConsumerName {
  const known = CONSUMER_NAMES.find((candidate) => candidate === name);
  if (known) return known;
  throw usageError(`there is no consumer ${quote(name)}`, `Choose one of ${listNames(CONSUMER_NAMES)}.`);
}

/** All that can be judged without a cluster. */
export function checkAddRequest(request: AddRequest): void {
  const { namespace, consumerNamespace, remoteNamespace = consumerNamespace, serviceAccount, duration } = request;
  checkLinkName(request.name);
  request.consumers.forEach(toConsumerName);
  for (const name of [namespace, consumerNamespace, remoteNamespace]) checkName('label', 'namespace', name);
  if (serviceAccount !== undefined) checkName('subdomain', 'service account', serviceAccount);
  if (duration !== undefined) checkDuration(duration);
  // Planning applies the rules that `issue` has for roles.
  planBindings({ kind: 'User', name: request.name }, remoteNamespace, request);
  if (consumerNamespace === namespace) {
    const summary = `a consumer in ${quote(namespace)} could read every link's renewer`;
    throw usageError(summary, "Name the consumer's own namespace with -n.");
  }
  if (remoteNamespace === RENEWER_NAMESPACE) {
    const summary = `a worker in ${quote(RENEWER_NAMESPACE)} could read every link's renewer`;
    throw usageError(summary, 'Name another with --remote-namespace.');
  }
}

function conflictError(link: LinkRef, problem: string): KubecredError {
  return new KubecredError('link-conflict', `link ${quote(link.name)} ${problem}`, {
    fix: `Use another name for a second link, or remove this one first:\n  ${linkCommand('remove', link)}`,
  });
}

function resolveTargets(request: AddRequest, current: Link | undefined): LinkTarget[] {
  const targets = new Map(current?.targets.map((target) => [targetKey(target), target]));
  for (const consumer of request.consumers.map(toConsumerName)) {
    const where = { namespace: request.consumerNamespace, name: CONSUMERS[consumer].secretName(request) };
    const found = targets.get(targetKey(where));
    if (found && found.consumer !== consumer) {
      throw conflictError(
        request,
        `cannot serve ${found.consumer} and ${consumer} with ${describeObject(secretRef(where))}`,
      );
    }
    const usual = found?.seconds ?? (CONSUMERS[consumer].restarts ? 30 * DAY : DAY) / 1000;
    const seconds = request.duration === undefined ? usual : Math.round(request.duration / 1000);
    targets.set(targetKey(where), { consumer, ...where, seconds });
  }
  if (targets.size > MOST_TARGETS) throw conflictError(request, `cannot have more than ${MOST_TARGETS} consumers`);
  return [...targets.values()];
}

function resolveWorker(request: AddRequest, id: string, current: Link | undefined): Draft['worker'] {
  const { remoteNamespace, serviceAccount } = request;
  if (!current) {
    const name = serviceAccount ?? baseName({ name: request.name, id });
    return { namespace: remoteNamespace ?? request.consumerNamespace, name, dedicated: !serviceAccount };
  }
  const { namespace, name } = current.worker;
  if ((remoteNamespace ?? namespace) === namespace && (serviceAccount ?? name) === name) return current.worker;
  throw conflictError(request, `exists, and logs in as ${quote(name)} in ${quote(namespace)}`);
}

function resolveGrants({ roles = [], clusterRoles = [], clusterWide }: Grants, had?: Draft['grants']): Draft['grants'] {
  const union = (old: readonly string[] = [], added: readonly string[]): string[] => [...new Set([...old, ...added])];
  return {
    roles: union(had?.roles, roles),
    clusterRoles: union(had?.clusterRoles, clusterWide ? [] : clusterRoles),
    clusterWideRoles: union(had?.clusterWideRoles, clusterWide ? clusterRoles : []),
  };
}

async function loadDraft(
  { controlPlane, remote }: Admins,
  request: AddRequest,
): Promise<{ draft: Draft; record?: SecretObject; current?: Link; warnings: string[] }> {
  checkAddRequest(request);
  const { name, namespace } = request;
  const record = await loadSecret(controlPlane, secretRef(request));
  if (record && record.type !== LINK_TYPE) {
    const summary = `${describeObject(secretRef(request))} exists, and is not a link`;
    throw new KubecredError('link-target-foreign', summary, { fix: 'Give the link another name.' });
  }
  const current = record && parseLink(record);
  if (current && !(await leadsToRemote(remote, current))) {
    throw conflictError(request, `exists, and leads to another cluster, at ${current.server}`);
  }
  const { address, warnings } = await loadAddress(remote, request.advertiseServer ?? current?.server);
  const id = current?.id ?? (await loadLinkId(controlPlane, request));
  const draft = {
    name,
    namespace,
    id,
    ...address,
    clusterUid: await loadClusterUid(remote),
    worker: resolveWorker(request, id, current),
    grants: resolveGrants(request, current?.grants),
    mode: request.renewer ?? current?.renewer.mode ?? 'anchor',
    admissionPolicy: request.admissionPolicy ?? current?.admissionPolicy ?? false,
    targets: resolveTargets(request, current),
  };
  const written = draft.targets
    .flatMap((target) => [secretRef(target), ...planCompanions(draft, target)])
    .map(describeObject);
  const twice = written.find((object, index) => written.indexOf(object) < index);
  if (twice) throw conflictError(request, `cannot serve two consumers with ${twice}`);
  if (draft.worker.dedicated && Object.values(draft.grants).flat().length === 0) {
    warnings.push('The worker has no rights yet. Run this again with --role or --clusterrole.');
  }
  return { draft, record, current, warnings };
}

export async function addLink(admins: Admins, request: AddRequest): Promise<Established> {
  const { draft, record, current, warnings } = await loadDraft(admins, request);
  const rekey = current && current.renewer.mode !== draft.mode;
  const result = await establish(admins, draft, {
    record,
    bind: resolveGrants(request),
    rekey,
    verifyAddress: request.verifyAddress,
  });
  return { ...result, warnings: [...warnings, ...result.warnings] };
}

/** The objects that {@link addLink} would make sure of, without their tokens. It only reads. */
export async function planLink(
  admins: Admins,
  request: AddRequest,
): Promise<{ remote: Manifest[]; controlPlane: Manifest[]; warnings: string[] }> {
  const { draft, current, warnings } = await loadDraft(admins, request);
  const binding = { ...draft, grants: resolveGrants(request) };
  await preflight(admins, binding, request.verifyAddress ?? true);
  const { handle, renewer, rights, renewerSecret } = planGeneration(draft);
  const remote = [
    ...planNamespaces(draft),
    ...(draft.worker.dedicated ? [planWorker(draft)] : []),
    ...planWorkerBindings(binding),
    ...(draft.admissionPolicy ? planPolicy(draft, ["(the API server's own)"]) : []),
    ...(current?.renewer.mode === draft.mode ? [] : [handle, renewer, ...rights, renewerSecret]),
  ];
  const controlPlane = [
    ...planLocalNamespaces(draft),
    planRecord(draft),
    ...planControllerRights(draft),
    ...draft.targets.flatMap((target) => [planTarget(draft, target), ...planCompanions(draft, target)]),
  ];
  return { remote, controlPlane, warnings };
}

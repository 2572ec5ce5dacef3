// `link add`: builds a Link from flags and from what the link has already, and plans it.
import { KubecredError, usageError } from '../../core/error.js';
import { listNames, quote } from '../../core/text.js';
import { type Grants, planBindings } from '../../kube/manifests.js';
import { checkName } from '../../kube/names.js';
import { checkDuration } from '../../kube/token-request.js';
import { CONSUMERS, defaultSeconds } from '../consumers/index.js';
import { CONSUMER_NAMES, type ConsumerName } from '../consumers/names.js';
import { checkLinkName, type LinkRef, linkCommand, RENEWER_NAMESPACE } from '../names.js';
import { formatLinkResource } from '../resource/format.js';
import { findClash, parseLinkResource } from '../resource/parse.js';
import { type Consumer, hasRight, MAX_CONSUMERS, type RenewerMode, rightsOf, uniqueRights } from '../spec.js';
import { appliedOf, loadSource, specOf } from '../store.js';
import { type Admins, leadsToRemote, loadAddress } from './admins.js';
import { planApply } from './plan.js';
import type { LinkPlan, PlanOptions } from './link-plan.js';

/** For a link that exists, whatever is left out stays as it is. The roles go only to the consumers that are named. */
export interface AddRequest extends LinkRef, Grants, Pick<PlanOptions, 'verifyAddress' | 'checkRights'> {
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
    fix: `Use another name for a second link. To change this one, edit what this prints, and give it to link apply:\n  ${linkCommand('export', link)}`,
  });
}

function isNamed(request: AddRequest, consumer: Consumer): boolean {
  return consumer.namespace === request.consumerNamespace && request.consumers.includes(consumer.for);
}

function resolveConsumers(request: AddRequest, mode: RenewerMode, current: readonly Consumer[]): Consumer[] {
  const { consumerNamespace: namespace, remoteNamespace, serviceAccount, duration } = request;
  const isNew = (name: ConsumerName): boolean =>
    !current.some((one) => one.for === name && one.namespace === namespace);
  const added = [...new Set(request.consumers.map(toConsumerName))].filter(isNew).map(
    (name): Consumer => ({
      for: name,
      namespace,
      name: CONSUMERS[name].secretName(request),
      seconds: defaultSeconds(name, mode === 'federated'),
      remoteNamespace: remoteNamespace ?? current[0]?.remoteNamespace ?? namespace,
      serviceAccount,
      rights: [],
    }),
  );
  return [...current, ...added].map((consumer) => {
    if (!isNamed(request, consumer)) return consumer;
    const home = consumer.remoteNamespace;
    if ((remoteNamespace ?? home) !== home || (serviceAccount ?? consumer.serviceAccount) !== consumer.serviceAccount) {
      const account = consumer.serviceAccount ? quote(consumer.serviceAccount) : 'its own worker';
      throw conflictError(request, `exists, and ${consumer.for} logs in as ${account} in ${quote(home)}`);
    }
    const seconds = duration === undefined ? consumer.seconds : Math.round(duration / 1000);
    return { ...consumer, seconds, rights: uniqueRights([...consumer.rights, ...rightsOf(request, home)]) };
  });
}

export async function planAdd(admins: Admins, request: AddRequest): Promise<LinkPlan> {
  checkAddRequest(request);
  const { name, namespace, verifyAddress, checkRights } = request;
  const source = await loadSource(admins.controlPlane, request);
  // A Link that was never applied, or whose record is lost, must not add its rights to those of the flags.
  const current = source.record ? specOf(source) : appliedOf(source);
  if (current && !(await leadsToRemote(admins.remote, current))) {
    throw conflictError(request, `exists, and leads to another cluster, at ${current.server}`);
  }
  const { address } = await loadAddress(admins.remote, request.advertiseServer ?? current?.server);
  const mode = request.renewer ?? current?.mode ?? 'anchor';
  const admissionPolicy = request.admissionPolicy ?? current?.admissionPolicy;
  const consumers = resolveConsumers(request, mode, current?.consumers ?? []);
  const spec = { name, namespace, ...address, mode, admissionPolicy, labels: current?.labels, consumers };
  if (consumers.length > MAX_CONSUMERS)
    throw conflictError(request, `cannot have more than ${MAX_CONSUMERS} consumers`);
  const clash = findClash(spec);
  if (clash) throw conflictError(request, clash.problem);
  const restoreOnly: PlanOptions['restoreOnly'] = (consumer, right) =>
    isNamed(request, consumer) && hasRight(rightsOf(request, consumer.remoteNamespace), right);
  const options = { basis: current && source, restoreOnly, verifyAddress, checkRights };
  return planApply(admins, parseLinkResource(formatLinkResource(spec), namespace), options);
}

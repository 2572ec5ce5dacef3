// A consumer's Secret: what it should hold, and reading and writing it.
import { isDeepStrictEqual } from 'node:util';
import { hasCode, KubecredError } from '../core/error.js';
import { shellCommand } from '../core/shell-command.js';
import type { Labels } from '../kube/manifests.js';
import { type Cluster, covers, describeObject, type ObjectRef } from '../kube/objects.js';
import { parseYaml } from '../kubeconfig/yaml.js';
import { CONSUMERS } from './consumers/index.js';
import { LINK_ANNOTATION, formatLinkRef, type LinkRef, NAME_LABEL, repairAdvice } from './names.js';
import { type Schedule, scheduleAccess, receiptAnnotations } from './schedule.js';
import {
  loadSecret,
  type SecretContent,
  type SecretObject,
  secretRef,
  textOf,
  updateSecret,
  withoutKeys,
} from './secrets.js';
import { type Consumer, inheritedLabels, type LinkSpec } from './spec.js';
import { type BoundToken, findToken } from './token.js';

/** These list what the link wrote, so that it can remove what it no longer wants and keep what others wrote. */
const OWN_LABELS = 'kubecred/own-labels';
const OWN_KEYS = 'kubecred/own-keys';

/** A consumer's Secret that allows the link to write it, and the token in it. */
export interface Published {
  readonly secret: SecretObject;
  readonly token?: BoundToken;
  readonly schedule?: Schedule;
}

export function hasLinkAnnotation(link: LinkRef, object: Pick<ObjectRef, 'metadata'>): boolean {
  return object.metadata.annotations?.[LINK_ANNOTATION] === formatLinkRef(link);
}

export function foreignError(link: LinkRef, object: ObjectRef): KubecredError {
  const { name, namespace = '' } = object.metadata;
  const kind = object.kind.toLowerCase();
  const annotation = `${LINK_ANNOTATION}=${formatLinkRef(link)}`;
  const command = shellCommand('kubectl', 'annotate', '--overwrite', kind, name, '-n', namespace, annotation);
  const summary = `${describeObject(object)} exists, and lacks the annotation ${annotation}`;
  const fix = `Give the link or the Secret another name, or delete that object. To let the link take it over:\n  ${command}`;
  return new KubecredError('link-target-foreign', summary, { fix });
}

export function missingError(link: LinkRef, object: ObjectRef, problem = 'does not exist'): KubecredError {
  return new KubecredError('link-target-missing', `${describeObject(object)} ${problem}`, { fix: repairAdvice(link) });
}

/** Otherwise each attempt would mint a token, and then get a 422 that names no fix. */
export function checkMutable(link: LinkRef, { secret }: Published): void {
  if (!secret.immutable) return;
  throw new KubecredError('object-mismatch', `${describeObject(secretRef(secret.metadata))} is immutable`, {
    fix: `That cannot be undone, so delete it. ${repairAdvice(link)}`,
  });
}

export function forbiddenError(link: LinkRef, secret: LinkRef, evidence?: string[]): KubecredError {
  const summary = `the controller has no right to get and update ${describeObject(secretRef(secret))}`;
  return new KubecredError('link-target-forbidden', summary, { fix: repairAdvice(link), evidence });
}

export function explainForbiddenSecret(link: LinkRef, secret: LinkRef): (error: unknown) => never {
  return (error) => {
    throw hasCode(error, 'forbidden') ? forbiddenError(link, secret, [error.message]) : error;
  };
}

export function toPublished(link: LinkSpec, consumer: Consumer, secret: SecretObject): Published {
  const token = findToken(textOf(secret, CONSUMERS[consumer.for].key({ ...link, consumer })));
  return { secret, token, schedule: token && scheduleAccess(token, secret.metadata.annotations) };
}

export async function loadPublished(access: Cluster, link: LinkSpec, consumer: Consumer): Promise<Published> {
  const ref = secretRef(consumer);
  const secret = await loadSecret(access, ref).catch(explainForbiddenSecret(link, consumer));
  if (!secret) throw missingError(link, ref);
  if (!hasLinkAnnotation(link, secret)) throw foreignError(link, ref);
  return toPublished(link, consumer, secret);
}

/** The labels and annotations that do not depend on the token. */
export function renderMetadata(link: LinkSpec, consumer: Consumer): { labels: Labels; annotations: Labels } {
  const [format, destination] = [CONSUMERS[consumer.for], { ...link, consumer }];
  // Argo CD deploys to a cluster by its labels, so that Secret has only those that were meant for it.
  const inherited = consumer.for === 'argocd' ? {} : inheritedLabels(link);
  return {
    labels: { ...inherited, ...consumer.labels, ...format.labels?.(destination), [NAME_LABEL]: link.name },
    annotations: { ...format.annotations?.(destination), [LINK_ANNOTATION]: formatLinkRef(link) },
  };
}

/** Wholly from the link: no address is ever taken from a consumer's Secret. */
export function renderSecret(
  link: LinkSpec,
  consumer: Consumer,
  token: BoundToken,
  receivedAt: number,
): Required<SecretContent> {
  const [format, destination] = [CONSUMERS[consumer.for], { ...link, consumer }];
  const { labels, annotations } = renderMetadata(link, consumer);
  const data = {
    ...format.otherData?.(destination),
    [format.key(destination)]: format.render(destination, token.secret.reveal()),
  };
  const own = { [OWN_LABELS]: Object.keys(labels).join(), [OWN_KEYS]: Object.keys(data).join() };
  return { labels, annotations: { ...annotations, ...own, ...receiptAnnotations(token, receivedAt) }, data };
}

/** The Secret without the labels and keys that the link wrote earlier. */
function withoutOwn(secret: SecretObject): SecretObject {
  const { labels, annotations } = secret.metadata;
  const metadata = { ...secret.metadata, labels: withoutKeys(labels, annotations?.[OWN_LABELS]?.split(',')) };
  return { ...secret, metadata, data: withoutKeys(secret.data, annotations?.[OWN_KEYS]?.split(',')) };
}

/** A consumer may save the same settings in its own layout, and writing ours back would make it reload for nothing. */
function saysTheSame(found: string, wanted: string): boolean {
  if (found === wanted) return true;
  const [first, second] = [parseYaml(found), parseYaml(wanted)];
  if (!('value' in first && 'value' in second)) return false;
  return typeof second.value === 'object' && isDeepStrictEqual(first.value, second.value);
}

/** Whether everything around the token is as the link has it. */
export function isAsRendered(link: LinkSpec, consumer: Consumer, { secret, token }: Published): boolean {
  if (!token) return false;
  const { labels, data } = renderSecret(link, consumer, token, 0);
  const found = secret.metadata;
  const isWanted = (annotation: string, wanted: Labels): boolean =>
    found.annotations?.[annotation]?.split(',').every((key) => Object.hasOwn(wanted, key)) ?? true;
  return (
    covers(found, renderMetadata(link, consumer)) &&
    isWanted(OWN_LABELS, labels) &&
    isWanted(OWN_KEYS, data) &&
    Object.entries(data).every(([key, text]) => saysTheSame(textOf(secret, key), text))
  );
}

export async function publish(
  access: Cluster,
  link: LinkSpec,
  consumer: Consumer,
  over: SecretObject,
  content: SecretContent,
): Promise<Published> {
  const saved = await updateSecret(access, withoutOwn(over), content).catch(explainForbiddenSecret(link, consumer));
  return toPublished(link, consumer, saved);
}

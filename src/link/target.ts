import { isDeepStrictEqual } from 'node:util';
import { hasCode, KubecredError } from '../core/error.js';
import { shellCommand } from '../core/text.js';
import { describeObject, type ObjectRef } from '../kube/objects.js';
import type { Labels } from '../kube/manifests.js';
import { parseYaml } from '../kubeconfig/yaml.js';
import { CONSUMERS } from './consumers/index.js';
import { CONSENT, consentOf, type LinkRef, repairAdvice } from './names.js';
import type { Link, LinkTarget } from './record.js';
import { type Schedule, scheduleAccess, stampOf } from './schedule.js';
import {
  type Access,
  loadSecret,
  type SecretContent,
  type SecretObject,
  secretRef,
  textOf,
  updateSecret,
} from './secrets.js';
import { type BoundToken, findToken } from './token.js';

/** A consumer's Secret that has consented, and the token in it. */
export interface Published {
  readonly secret: SecretObject;
  readonly token?: BoundToken;
  readonly schedule?: Schedule;
}

export function hasConsented(link: LinkRef, object: { readonly metadata: { readonly annotations?: Labels } }): boolean {
  return object.metadata.annotations?.[CONSENT] === consentOf(link);
}

export function foreignError(link: LinkRef, object: ObjectRef): KubecredError {
  const { name, namespace = '' } = object.metadata;
  const annotate = ['annotate', '--overwrite', object.kind.toLowerCase(), name, '-n', namespace];
  const command = shellCommand('kubectl', ...annotate, `${CONSENT}=${consentOf(link)}`);
  const summary = `${describeObject(object)} exists, and lacks the annotation ${CONSENT}=${consentOf(link)}`;
  return new KubecredError('link-target-foreign', summary, {
    fix: `Give the link another name, or delete that object. To let the link take it over:\n  ${command}`,
  });
}

/** Otherwise each attempt would mint a token, and then get a 422 that names no way out. */
export function checkMutable(link: Link, target: LinkTarget, { secret }: Published): void {
  if (!secret.immutable) return;
  throw new KubecredError('object-mismatch', `${describeObject(secretRef(target))} is immutable`, {
    fix: `That cannot be undone, so delete it. ${repairAdvice(link)}`,
  });
}

function explainForbidden(link: Link, target: LinkTarget): (error: unknown) => never {
  return (error) => {
    if (!hasCode(error, 'forbidden')) throw error;
    const summary = `there is no right to get and update ${describeObject(secretRef(target))}`;
    throw new KubecredError('link-target-forbidden', summary, { fix: repairAdvice(link), evidence: [error.message] });
  };
}

function toPublished(link: Link, target: LinkTarget, secret: SecretObject): Published {
  const token = findToken(textOf(secret, CONSUMERS[target.consumer].key(link)));
  return { secret, token, schedule: token && scheduleAccess(token, secret.metadata.annotations) };
}

export async function loadPublished(access: Access, link: Link, target: LinkTarget): Promise<Published> {
  const ref = secretRef(target);
  const secret = await loadSecret(access, ref).catch(explainForbidden(link, target));
  if (!secret) {
    throw new KubecredError('link-target-missing', `${describeObject(ref)} does not exist`, {
      fix: repairAdvice(link),
    });
  }
  if (!hasConsented(link, secret)) throw foreignError(link, ref);
  return toPublished(link, target, secret);
}

/** Wholly from the link: no address is ever taken from a target. */
export function renderTarget(link: Link, target: LinkTarget, token: BoundToken, receivedAt: number): SecretContent {
  const consumer = CONSUMERS[target.consumer];
  return {
    labels: consumer.labels?.(link),
    annotations: { ...consumer.annotations?.(link), [CONSENT]: consentOf(link), ...stampOf(token, receivedAt) },
    data: { ...consumer.otherData?.(link), [consumer.key(link)]: consumer.render(link, token.secret.reveal()) },
  };
}

/** A consumer may save the same settings in its own layout, and writing ours back would make it reload for nothing. */
function saysTheSame(found: string, wanted: string): boolean {
  if (found === wanted) return true;
  const [first, second] = [parseYaml(found), parseYaml(wanted)];
  if (!('value' in first && 'value' in second)) return false;
  return typeof second.value === 'object' && isDeepStrictEqual(first.value, second.value);
}

/** Whether everything around the token is as the link has it. */
export function isAsRendered(link: Link, target: LinkTarget, { secret, token }: Published): boolean {
  if (!token) return false;
  const { labels, data } = renderTarget(link, target, token, 0);
  const has = (found: Labels | undefined, wanted: Labels = {}): boolean =>
    Object.entries(wanted).every(([key, value]) => found?.[key] === value);
  return (
    has(secret.metadata.labels, labels) &&
    has(secret.metadata.annotations, CONSUMERS[target.consumer].annotations?.(link)) &&
    Object.entries(data).every(([key, text]) => saysTheSame(textOf(secret, key), text))
  );
}

export async function publish(
  access: Access,
  link: Link,
  target: LinkTarget,
  over: SecretObject,
  content: SecretContent,
): Promise<Published> {
  return toPublished(link, target, await updateSecret(access, over, content).catch(explainForbidden(link, target)));
}

import { createHash } from 'node:crypto';
import { usageError } from '../core/error.js';
import { shellCommand } from '../core/shell-command.js';
import { quote } from '../core/text.js';
import { deriveName, isValidName } from '../kube/names.js';

// All of these are stored in clusters, and must never change.
export const DEFAULT_NAMESPACE = 'kubecred-system';
/** On the remote. Not the controller's namespace, since a remote may be a control plane too. */
export const RENEWER_NAMESPACE = 'kubecred-renewers';
/** On the remote: where a federated consumer can read the CA bundle. Every cluster has this namespace. */
export const PUBLIC_NAMESPACE = 'kube-public';
/** The controller's service account, Role, Deployment and Lease. */
export const CONTROLLER = 'kubecred-controller';
export const LINK_GROUP = 'kubecred.dev';
export const LINK_VERSION = 'v1alpha1';
export const LINK_API = `${LINK_GROUP}/${LINK_VERSION}`;
/** The type of a record. */
export const LINK_TYPE = 'kubecred/link';
/** The annotation that allows one link to write an object. */
export const LINK_ANNOTATION = 'kubecred/link';
/** On the control plane's objects. */
export const NAME_LABEL = 'kubecred/link-name';
/** On the remote's. */
export const ID_LABEL = 'kubecred/link-id';
/** Marks the remote objects that one rotation replaces. */
export const GENERATION_LABEL = 'kubecred/generation';

/** Where a link's record is. */
export interface LinkRef {
  readonly namespace: string;
  readonly name: string;
}

export function formatLinkRef({ namespace, name }: LinkRef): string {
  return `${namespace}/${name}`;
}

/** The name also serves as a label's value, which is where its length limit comes from. */
export function isLinkName(name: string): boolean {
  return name.length <= 63 && isValidName('subdomain', name);
}

export function checkLinkName(name: string): void {
  if (isLinkName(name)) return;
  const last = name.toLowerCase().replace(/^.*[/:]/s, '');
  const words = last.slice(0, 63).match(/[a-z\d]+/g) ?? ['east'];
  throw usageError(
    `${quote(name)} is not a valid link name`,
    `Use up to 63 lower-case letters, digits, "-" and ".", such as ${quote(words.join('-'))}. It need not be the name of the remote context.`,
  );
}

/**
 * Ties a link's remote objects to one name on one control plane. It is derived and not read from the record, so a rerun
 * finds what an interrupted run left, and a copy of a record finds nothing of the original.
 */
export function deriveLinkId(controlPlane: string, link: LinkRef): string {
  return createHash('sha256')
    .update(`${controlPlane}\n${formatLinkRef(link)}`)
    .digest('hex')
    .slice(0, 20);
}

/** From the issuer alone, so that manifests can be printed without a cluster. */
export function federatedId(issuer: string, link: LinkRef): string {
  return deriveLinkId(`issuer ${issuer}`, link);
}

/** The name of the attestation and of format 1's worker, and the start of each generation's. */
export function baseName({ name, id }: { readonly name: string; readonly id: string }): string {
  return deriveName([name], [id]);
}

/** A `kubecred link` command about one link, to paste. */
export function linkCommand(verb: string, { namespace, name }: LinkRef, ...more: readonly string[]): string {
  const where = namespace === DEFAULT_NAMESPACE ? [] : ['--controller-namespace', namespace];
  return shellCommand('kubecred', 'link', verb, name, ...where, ...more);
}

export function repairAdvice(link: LinkRef): string {
  return `An administrator of both clusters restores it with:\n  ${linkCommand('repair', link, '--remote-context', 'CONTEXT')}`;
}

export function installAdvice(namespace: string): string {
  const where = namespace === DEFAULT_NAMESPACE ? '' : ` --controller-namespace ${namespace}`;
  const create = `kubectl create namespace ${namespace}\n  kubecred controller manifests${where} --image IMAGE`;
  return `Apply this release's manifests to the control plane:\n  ${create} | kubectl apply -f -`;
}

export const APPLY_ADVICE = 'An administrator of both clusters applies its file with:\n  kubecred link apply -f FILE';

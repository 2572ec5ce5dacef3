// The rights that a request needs at the gateway. They can be more than its request line shows.
import type { IncomingMessage } from 'node:http';
import { quote } from '../../core/text.js';
import { parseServiceAccountUser } from '../../kube/names.js';
import type { Access, ResourceAccess, Rule } from '../../kube/rbac.js';
import { type RequestInfo, unclearError } from './request-info.js';

type Headers = IncomingMessage['headersDistinct'];

export const READS = /^(?:get|list|watch)$/;
export const STREAMS = /^(?:exec|attach|portforward)$/;
// A front proxy's identity, and what some proxies use in place of the method or the path.
const OVERRIDES = /^x-(?:remote-|(?:http-)?method|(?:original|rewrite)-ur[il]$)/;

/** A WebSocket is opened with GET, even one that runs a command. Only watches and logs are known to be reads. */
function opensStream(info: RequestInfo, upgrades: boolean): boolean {
  if ('path' in info) return false;
  if (STREAMS.test(info.subresource)) return true;
  const isRead = info.subresource ? info.subresource === 'log' : info.verb === 'watch';
  return upgrades && !isRead && READS.test(info.verb);
}

/** As in k8s.io/apiserver/pkg/endpoints/filters/impersonation.go. */
function impersonation(header: string, name: string): ResourceAccess {
  const access = { verb: 'impersonate', group: '', subresource: '', name, namespace: '' };
  const account = parseServiceAccountUser(name);
  const extra = /^impersonate-extra-([\w.-]+(?:%2f[\w.-]+)*)$/.exec(header)?.[1];
  if (header === 'impersonate-user' && account) return { ...access, resource: 'serviceaccounts', ...account };
  if (header === 'impersonate-user') return { ...access, resource: 'users' };
  if (header === 'impersonate-group') return { ...access, resource: 'groups' };
  const group = 'authentication.k8s.io';
  if (header === 'impersonate-uid') return { ...access, group, resource: 'uids' };
  if (extra) return { ...access, group, resource: 'userextras', subresource: decodeURIComponent(extra) };
  throw unclearError(`it has the header ${quote(header)}`);
}

/** The first is the request's own. */
export function listNeeds(info: RequestInfo, headers: Headers, upgrades: boolean): [Access, ...Access[]] {
  if (upgrades && 'path' in info) throw unclearError('it asks to switch protocols on a path that is not a resource');
  const needs: [Access, ...Access[]] = [opensStream(info, upgrades) ? { ...info, verb: 'create' } : info];
  // A server-side apply creates the object if it is absent, which the gateway cannot know.
  const mayCreate = info.verb === 'patch' && !('path' in info) && !info.subresource;
  if (mayCreate && /apply-patch/i.test(headers['content-type']?.join() ?? '')) needs.push({ ...info, verb: 'create' });
  for (const header in headers) {
    if (OVERRIDES.test(header)) throw unclearError(`it has the header ${quote(header)}`);
    if (!header.startsWith('impersonate-')) continue;
    for (const value of headers[header] ?? []) {
      needs.push(impersonation(header, Buffer.from(value, 'latin1').toString()));
    }
  }
  return needs;
}

/** What the request that an access review describes would need. A wildcard includes the Secrets and the streams. */
export function needsOfAccess(access: Access): Access[] {
  if ('path' in access) return [access];
  if (access.resource === '*') return [access, { ...access, resource: 'secrets' }];
  return [STREAMS.test(access.subresource) ? { ...access, verb: 'create' } : access];
}

/** Each single access that a rule allows, with `verb` in place of the rule's own verbs. */
export function expandRule(rule: Rule, verb: string, namespace: string): Access[] {
  const { apiGroups = [], resources = [], resourceNames = [], nonResourceURLs = [] } = rule;
  const names = resourceNames.length > 0 ? resourceNames : [''];
  return [
    ...nonResourceURLs.map((path) => ({ verb, path })),
    ...apiGroups.flatMap((group) =>
      resources.flatMap((both) => {
        const [resource = '', subresource = ''] = both.split(/\/(.*)/s);
        return names.map((name) => ({ verb, group, resource, subresource, name, namespace }));
      }),
    ),
  ];
}

/** Whether it can change something or run a command. A review only asks. */
export function isWrite(access: Access): boolean {
  if ('path' in access) return !/^(?:get|head|options)$/.test(access.verb);
  const isReview = /^(?:authorization|authentication)\.k8s\.io$/.test(access.group) && access.verb === 'create';
  return !READS.test(access.verb) && !isReview;
}

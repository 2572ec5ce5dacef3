// The rights that a command lacks: those that it was refused, and those that its next request would be.
import { KubecredError } from '../../core/error.js';
import { canI } from '../../kube/reviews.js';
import type { SessionState } from '../check.js';
import { boundsOf } from '../evidence/session.js';
import { unquoteUsername } from '../evidence/username.js';
import type { NeededRight } from '../permission/binding.js';
import { attempt } from '../result.js';
import { type CommandOutcome, listOpenFailures, messageOf, type WatchedRequest } from './outcome.js';

export interface RefusedRight extends NeededRight {
  readonly username: string;
  /** The authorizer's. */
  readonly reason?: string;
}

/** As k8s.io/apiserver/pkg/endpoints/handlers/responsewriters/errors.go writes it. */
const FORBIDDEN =
  /User (".{1,1000}?") cannot ([\w-]+) (?:path "([^"]+)"|resource "([^"/]+)(?:\/([^"]+))?" in API group "([^"]*)" (?:in the namespace "([^"]+)"|at the cluster scope))(?:: (.*))?/s;

/** What the authorizer itself was asked, which can differ from what the request shows. */
export function readRefusal(request: WatchedRequest): RefusedRight | undefined {
  const message = messageOf(request);
  const match = request.status === 403 ? FORBIDDEN.exec(message) : null;
  if (!match) return undefined;
  const [, quoted = '', verb = '', path, resource = '', subresource, group, namespace, reason] = match;
  const username = unquoteUsername(quoted);
  // Without a name, it would allow impersonating anyone.
  const name = verb === 'impersonate' ? /^\S+ "(.*?)" is forbidden/.exec(message)?.[1] : undefined;
  return { username, right: { verb, resource: path ?? resource, group, subresource }, namespace, name, reason };
}

const STREAMS: Readonly<Record<string, string>> = {
  exec: 'exec',
  cp: 'exec',
  attach: 'attach',
  'port-forward': 'portforward',
};

/** A command stops at its first refusal. What follows is known for a stream, and for some commands of kubectl. */
function listNextNeeds({ words }: CommandOutcome, { right, namespace }: NeededRight): NeededRight[] {
  const need = (changes: Partial<NeededRight['right']>): NeededRight => ({
    right: { ...right, ...changes },
    namespace,
  });
  const isKubectl = /(?:^|[\\/])(?:kubectl|oc)(?:\.exe)?$/.test(words[0] ?? '');
  const action = isKubectl
    ? words.find((word) => /^(?:logs|apply|get|exec|cp|attach|port-forward)$/.test(word))
    : undefined;
  const isPod = right.resource === 'pods' && !right.group;
  const subresource = isPod && (right.subresource ?? STREAMS[action ?? '']);
  if (subresource && Object.values(STREAMS).includes(subresource))
    return ['get', 'create'].map((verb) => need({ verb, subresource }));
  if (isPod && action === 'logs') return [need({ verb: 'get', subresource: 'log' })];
  if (action === 'apply' && right.verb === 'get') return ['create', 'patch'].map((verb) => need({ verb }));
  const watches = action === 'get' && words.some((word) => word === '-w' || word === '--watch');
  return watches ? [need({ verb: 'watch' })] : [];
}

export async function listOtherNeeds(
  state: SessionState,
  outcome: CommandOutcome,
  first: RefusedRight,
  context: string,
): Promise<NeededRight[]> {
  const refused = listOpenFailures(outcome)
    .flatMap((request) => (request.context === context && readRefusal(request)) || [])
    .filter(({ username }) => username === first.username);
  if (first.username !== state.username) return refused;
  const next = listNextNeeds(outcome, first).map(async (need) => {
    const answer = await attempt(() =>
      canI(state.session, { ...need.right, namespace: need.namespace }, boundsOf(state)),
    );
    return answer instanceof KubecredError || answer.allowed ? [] : [need];
  });
  return [...refused, ...(await Promise.all(next)).flat()];
}

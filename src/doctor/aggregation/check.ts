// The API server passes some groups on to extension servers, as it passes logs on to a kubelet. Their failures look
// like the caller's own: a 401, or a resource that does not exist.
import { statusError } from '../../client/status.js';
import { KubecredError } from '../../core/error.js';
import { listNames } from '../../core/text.js';
import { apiPath, askApi } from '../../kube/api.js';
import type { SessionState } from '../check.js';
import { findCause } from '../command/outcome.js';
import { boundsOf, PROBE_TIMEOUT_MS } from '../evidence/session.js';
import { attempt, pass, type Result, skip } from '../result.js';
import { isBuiltIn, listExtensions } from './discovery.js';
import type { Extension } from './extension.js';
import { explainExtension } from './explain.js';

/** A 403 counts if the extension server took the request for an anonymous one, or for the proxy's own. */
function isExtensionFault(status: number, message: string, { username }: SessionState): boolean {
  const named = /User "(system:anonymous|[\w:-]*(?:proxy|aggregator)[\w:-]*)" cannot /.exec(message)?.[1];
  return status === 401 || status === 503 || (status === 403 && named !== undefined && named !== username);
}

/** Asks for an object that does not exist, since discovery is often open to everyone. */
async function examineExtension(state: SessionState, extension: Extension): Promise<Result | undefined> {
  const { group, version, resource, isUnavailable } = extension;
  if (isUnavailable) return explainExtension(state, extension);
  const path =
    apiPath`/apis/${group}/${version}` + (resource ? apiPath`/${resource}/kubecred-doctor-no-such-object` : '');
  const timeout = Math.min(state.timeout, PROBE_TIMEOUT_MS);
  const answer = await attempt(() => askApi(state.session, { ...boundsOf(state), path, timeout }));
  if (answer instanceof KubecredError) return skip(`${group}/${version} could not be tried`, [answer.message]);
  const { status } = answer;
  const { message = '' } = status < 400 ? {} : statusError(state.session, status, answer.body).details;
  if (isExtensionFault(status, message, state)) return explainExtension(state, extension, { status, message });
  // The API server's own refusal never reaches the extension server.
  return status === 403 ? skip(`you are not allowed to try ${group}/${version}`) : undefined;
}

/** With a question about something else, a broken extension is only a warning. */
function isAskedAbout({ group }: Extension, { options, command, isWatching }: SessionState): boolean {
  if (!isWatching) return options.canI?.some((right) => right.includes(`.${group}`)) ?? true;
  if (!command?.failure || findCause(command)) return false;
  return command.output.includes(group) || (group === 'metrics.k8s.io' && /metrics API/i.test(command.output));
}

/** Says nothing of a cluster with no extension server. Learns `extensions`. */
export async function checkAggregation(state: SessionState): Promise<Result[]> {
  const extensions = (state.extensions = await listExtensions(state));
  const results = await Promise.all(extensions.map((extension) => examineExtension(state, extension)));
  const working = extensions.filter((_, index) => !results[index]).map(({ group }) => group);
  const others = extensions.flatMap((extension, index): Result[] => {
    const result = results[index];
    if (!result) return [];
    const status = result.status === 'fail' && !isAskedAbout(extension, state) ? 'warn' : result.status;
    return [{ ...result, status, topic: `${extension.group}/${extension.version}` }];
  });
  return [
    ...others,
    ...(working.length > 0 ? [pass(`the extension servers of ${listNames(new Set(working))} answer`)] : []),
  ];
}

/** For a request of a command. Returns nothing unless an extension server is at fault. */
export async function explainExtensionAnswer(
  state: SessionState,
  path: string,
  status: number,
  message: string,
): Promise<Result | undefined> {
  const [, group = '', version = ''] = /^\/apis\/([^/?]+)\/([^/?]+)/.exec(path) ?? [];
  const known = state.extensions?.find((each) => each.group === group && each.version === version);
  // The same credential has just been accepted, so a 401 for another group than Kubernetes' own was passed on.
  const isPassedOn = known !== undefined || (!isBuiltIn(group) && status === 401);
  if (!isPassedOn || !isExtensionFault(status, message, state)) return undefined;
  const result = await explainExtension(state, known ?? { group, version, isUnavailable: false }, { status, message });
  return { ...result, hop: 'aggregation', restates: ['aggregation'], topic: `${group}/${version}` };
}

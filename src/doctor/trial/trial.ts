// Runs the hops again with a fix applied in memory. A trial sends a credential only to the configured host, verified
// as the kubeconfig asks. Where a change would mean more than that, the trial ends after TLS, with no credential.
import type { ErrorCode } from '../../core/codes/index.js';
import { KubecredError } from '../../core/error.js';
import { Secret } from '../../core/secret.js';
import { quote } from '../../core/text.js';
import { resolveMethod } from '../../credentials/methods.js';
import { adviceFor } from '../../credentials/plugins.js';
import { isHttps } from '../../kubeconfig/resolve-endpoint.js';
import { resolveTarget } from '../../kubeconfig/resolve.js';
import type { Endpoint, Target } from '../../kubeconfig/target.js';
import type { CheckState } from '../check.js';
import { PROBE_TIMEOUT_MS } from '../evidence/session.js';
import { ANONYMOUS } from '../evidence/username.js';
import { attempt, type Result } from '../result.js';
import type { Adjustment, Trial } from './adjustment.js';

/** No public authority issues these names, and the cluster's own gives them only to the API server. */
const API_SERVER_NAME = /^(?:localhost|kubernetes(?:\.default(?:\.svc(?:\.cluster\.local)?)?)?)$/;

function hostOf({ server }: Endpoint): string {
  return new URL(server).hostname.replace(/^\[|\]$/g, '');
}

/** Whether a credential for `before` may go to `after`: the same host, verified under a name of its own. */
function isSameVerifiedHost(before: Endpoint, after: Endpoint): boolean {
  const name = after.tlsServerName;
  const isOwnName =
    !name ||
    name === before.tlsServerName ||
    name === hostOf(before) ||
    (after.certificateAuthority !== undefined && API_SERVER_NAME.test(name));
  return isHttps(after) && !after.insecure && hostOf(after) === hostOf(before) && isOwnName;
}

function replacesAuthority({ target }: CheckState, { endpoint = {} }: Adjustment): boolean {
  return 'certificateAuthority' in endpoint && target.endpoint.certificateAuthority !== undefined;
}

function adjustTarget(state: CheckState, { endpoint, token, args }: Adjustment): Target {
  const { target, config, selection, options, host, method } = state;
  const server = endpoint?.server;
  // A target with an http address has no login and no CA. Its https form takes them from the context.
  // A login that was kept from this server must not come back with the new address.
  const loginStaysWithServer = !selection.user;
  const secured = { ...options, server, tlsServerName: target.endpoint.tlsServerName, loginStaysWithServer };
  const base = server && !isHttps(target.endpoint) ? resolveTarget(config, secured, host) : target;
  const { stanza } = method.facts();
  const auth = {
    ...base.auth,
    ...(token && { token: new Secret(token), tokenFile: undefined }),
    ...(args && stanza && { exec: { ...stanza, args: args.map((arg) => new Secret(arg)) } }),
  };
  return { ...base, endpoint: { ...base.endpoint, ...endpoint }, auth };
}

/** Most plugins can open a browser, and nothing stops them. */
function logsInQuietly({ method, host }: Pick<CheckState, 'method' | 'host'>): boolean {
  const { stanza, program } = method.facts();
  return !stanza || !program || adviceFor(stanza, host)?.prompts !== undefined;
}

function judge(end: CheckState<never>, state: CheckState, adjustment: Adjustment, code: ErrorCode | undefined): Trial {
  const tried = `Tried ${adjustment.what}`;
  if (end.session && end.username !== ANONYMOUS) {
    const as = end.username ? ` as ${quote(end.username)}` : '';
    return { outcome: 'works', evidence: `${tried}: the server then accepts you${as}` };
  }
  const failures = end.results.filter(({ status }) => status === 'fail');
  const next = failures.find(({ unlessAccepted }) => !unlessAccepted) ?? failures[0];
  if (!next) {
    // A token passes whatever ends TLS. A client certificate may not.
    const isEnough = replacesAuthority(state, adjustment) && end.isConnected && !state.credential?.certificate;
    const evidence = `${tried}, without your credential: the connection then works`;
    return { outcome: isEnough && !end.target?.endpoint.insecure ? 'works' : 'partial', evidence };
  }
  const isLoginRefused = (adjustment.token || adjustment.args) && (end.isConnected || !end.credential);
  const isUseless = next.code === code || next.code === 'tls-not-tls' || isLoginRefused;
  return isUseless
    ? { outcome: 'fails', evidence: `${tried}, which does not help: ${next.summary}` }
    : { outcome: 'partial', evidence: `${tried}, which shows a further fault: ${next.summary}` };
}

/** `code` is that of the fault. Returns nothing where no trial is possible: offline, and within another trial. */
export async function tryAdjustment(
  state: CheckState,
  adjustment: Adjustment,
  code: ErrorCode | undefined,
): Promise<Trial | undefined> {
  const { rerun, config, selection, options } = state;
  if (!rerun || options.offline) return undefined;
  const target = await attempt(() => adjustTarget(state, adjustment));
  if (target instanceof KubecredError) return undefined;
  const host = { ...state.host, env: { ...state.host.env, ...adjustment.env }, interactive: false };
  const method = resolveMethod(target, host, options);
  const isSafe = isSameVerifiedHost(state.target.endpoint, target.endpoint) && !replacesAuthority(state, adjustment);
  const changesLogin = Boolean(adjustment.token || adjustment.args);
  const needsLogin = changesLogin || !isHttps(state.target.endpoint);
  const logsIn = isSafe && needsLogin && logsInQuietly({ method, host });
  if (changesLogin && !logsIn) return undefined;
  const { repairing, pruning, onProgress, logins, serialize } = state;
  const run = { options, repairing, pruning, onProgress, logins, serialize, host };
  const timeout = Math.min(state.timeout, PROBE_TIMEOUT_MS);
  const credential = isSafe && !needsLogin ? state.credential : undefined;
  const start = { ...run, timeout, config, selection, target, method, credential, results: [], isTrial: true };
  return judge(await rerun(start, logsIn), state, adjustment, code);
}

/** A result whose fix has been tried. One that did not help gives way to `otherwise`. */
export async function withTrial(
  result: Result,
  adjustment: Adjustment,
  state: CheckState,
  otherwise: string,
): Promise<Result> {
  const trial = await tryAdjustment(state, adjustment, result.code);
  if (!trial) return result;
  return {
    ...result,
    evidence: [...result.evidence, trial.evidence],
    ...(trial.outcome === 'works' && { fixVerified: true }),
    ...(trial.outcome === 'fails' && { fix: otherwise, repair: undefined }),
  };
}

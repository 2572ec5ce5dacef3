import { KubecredError } from '../core/error.js';
import { checkAggregation } from './aggregation/check.js';
import type { Check, CheckState, Facts } from './check.js';
import { checkWatchedCommand } from './command/check.js';
import { checkCredential } from './credential/check.js';
import { HOPS, type Hop } from './finding.js';
import { type ContextReport, toReport } from './report.js';
import { checkThroughGateway } from './gateway/check.js';
import { checkIdentity } from './identity/check.js';
import { checkSelection } from './kubeconfig/check.js';
import { checkKubeconfigFiles } from './kubeconfig/files.js';
import { checkLeftovers } from './kubeconfig/leftovers.js';
import { checkKubelet } from './kubelet/check.js';
import { checkUpgrade } from './kubelet/upgrade.js';
import { checkClaims, checkService } from './login/service.js';
import { checkStandIn } from './login/stand-in.js';
import { checkNetwork, checkRoute } from './network/check.js';
import { checkPermission } from './permission/check.js';
import { checkNamespaceExists } from './permission/namespace.js';
import { attempt, fail, type Result, skip } from './result.js';
import { checkHandshake, checkTrust } from './tls/check.js';
import { checkClock } from './tls/clock.js';

type Step = (state: CheckState<never>) => Promise<Result[]>;

/** Runs `check` if the facts that it needs are known. A coded error that it throws is its failure. */
export function step<Needs extends keyof Facts>(hop: Hop, needs: readonly Needs[], check: Check<NoInfer<Needs>>): Step {
  const isReady = (state: CheckState<never>): state is CheckState<Needs> => needs.every((fact) => state[fact]);
  return async (state) => {
    const results = isReady(state) ? await attempt(() => check(state)) : [];
    return (results instanceof KubecredError ? [fail(results)] : results).map((result) => ({ hop, ...result }));
  };
}

export const CONTEXT = ['config', 'selection', 'target', 'method'] as const;

export const FILE_STEPS = [
  step('kubeconfig', [], checkKubeconfigFiles),
  step('kubeconfig', ['config'], checkLeftovers),
];

export const SELECTION_STEPS = [step('kubeconfig', ['config'], checkSelection)];

const CREDENTIAL_STEP = step('credential', CONTEXT, checkCredential);

const CONNECTION_STEPS = [
  step('network', CONTEXT, checkRoute),
  step('tls', [...CONTEXT, 'route'], checkTrust),
  step('network', [...CONTEXT, 'route', 'tls'], checkNetwork),
  step('tls', [...CONTEXT, 'route', 'tls', 'trust', 'socket'], checkHandshake),
];

const IDENTITY_STEP = step('identity', [...CONTEXT, 'route', 'isConnected', 'credential'], checkIdentity);

function allowTrials(state: CheckState): Result[] {
  state.rerun = (start, logsIn) =>
    runSteps([...(logsIn ? [CREDENTIAL_STEP] : []), ...CONNECTION_STEPS, IDENTITY_STEP], start);
  return [];
}

export const COMMAND_STEP = step('command', ['command'], checkWatchedCommand);

const ACCESS_STEPS = [
  IDENTITY_STEP,
  step('aggregation', [...CONTEXT, 'session'], checkAggregation),
  step('permission', [...CONTEXT, 'session'], checkPermission),
  step('identity', [...CONTEXT, 'credential'], checkClaims),
  step('permission', [...CONTEXT, 'session'], checkNamespaceExists),
  step('kubelet', [...CONTEXT, 'session'], checkKubelet),
  step('kubelet', [...CONTEXT, 'session'], checkUpgrade),
  COMMAND_STEP,
];

/** The steps that `connect` takes, in order. A failure stops only the checks that need what it would have learned. */
export const CONTEXT_STEPS = [
  ...SELECTION_STEPS,
  step('kubeconfig', CONTEXT, allowTrials),
  CREDENTIAL_STEP,
  step('credential', CONTEXT, checkStandIn),
  step('credential', CONTEXT, checkService),
  ...CONNECTION_STEPS,
  step('tls', [...CONTEXT, 'isConnected'], checkClock),
  ...ACCESS_STEPS,
];

/** For a context that leads to a gateway whose source is not examined. */
export const GATEWAY_STEPS = [
  ...SELECTION_STEPS,
  step('network', [...CONTEXT, 'marker'], checkThroughGateway),
  ...ACCESS_STEPS,
];

export async function runSteps(steps: readonly Step[], start: CheckState<never>): Promise<CheckState<never>> {
  const results = [...start.results];
  const state = { ...start, results };
  try {
    for (const next of steps) results.push(...(await next(state)));
    return state;
  } finally {
    state.socket?.destroy();
    await state.session?.close();
  }
}

function whyUnchecked({ target, options, isConnected, credential, session, isWatching }: CheckState<never>): string {
  if (!target) return 'not checked, since the kubeconfig cannot be used';
  if (options.offline) return 'not checked offline';
  if (!isConnected) return 'not checked, since there is no usable connection';
  if (!credential) return 'not checked, since there is no credential';
  if (session && isWatching) return "not checked, beyond the command's own requests";
  return session ? 'not checked' : 'not checked, since you are not logged in';
}

/** A report in which every hop has a finding. */
export function reportContext(state: CheckState<never>): ContextReport {
  const { options, config, selection, credential, username, results } = state;
  const unchecked = HOPS.filter((hop) => !results.some((result) => result.hop === hop));
  const { token, password } = selection?.user?.fields ?? {};
  const secrets = [token, password, credential?.token?.reveal(), credential?.basic?.password.reveal()];
  const report = toReport(
    options.context || config?.currentContext || '',
    [...results, ...unchecked.map((hop) => ({ ...skip(whyUnchecked(state)), hop }))],
    secrets.flatMap((secret) => secret?.trim() || []),
  );
  return { ...report, username, expiresAt: credential?.expiresAt };
}

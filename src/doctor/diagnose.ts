// Doctor takes the steps of a request one hop at a time, and explains the ones that fail. The way in is `examine`.
// checks.ts lists the checks, and each hop has a folder.
import pLimit from 'p-limit';
import type { KubecredError } from '../core/error.js';
import { createHost } from '../core/host.js';
import type { Kubeconfig } from '../kubeconfig/load.js';
import type { CheckState, Progress, Run } from './check.js';
import { COMMAND_STEP, FILE_STEPS, reportContext, runSteps } from './checks.js';
import { type CommandOutcome, findCause, findNamedContext } from './command/outcome.js';
import { examineContext, type Sources } from './gateway/examine.js';
import type { Finding } from './finding.js';
import { type ContextReport, toReport } from './report.js';
import type { Repair } from './repair/change.js';
import { checkDiagnoseOptions, type DiagnoseOptions } from './options.js';
import { fail, hasFailed, hasFound, pass, type Result, warn } from './result.js';

/**
 * What `kubecred doctor -o json` prints. It holds no secret.
 *
 * @example
 * const { ok, findings }: Report = await diagnose();
 */
export interface Report {
  readonly version: 1;
  /** No finding is a `fail`. */
  readonly ok: boolean;
  /** By context, and within one in the order of the hops. */
  readonly findings: readonly Finding[];
}

export interface Examination {
  readonly report: Report;
  readonly contexts: readonly ContextReport[];
  readonly repairs: readonly Repair[];
}

/** What the agent says of itself. Doctor cannot ask it, since features do not import each other. */
export interface AgentReport {
  /** Set if it is running. */
  readonly summary?: string;
  readonly problems: readonly {
    readonly error: KubecredError;
    readonly fatal: boolean;
  }[];
}

export interface ExamineHooks {
  /** For a shell that uses the agent. */
  readonly agent?: AgentReport;
  readonly repairing?: boolean;
  readonly pruning?: boolean;
  readonly program?: string;
  /** Runs a command once the hops are checked. */
  readonly watch?: () => Promise<CommandOutcome>;
  readonly onProgress?: (progress: Progress) => void;
}

// client-go's limit for a TLS handshake.
const STEP_TIMEOUT_MS = 10_000;
const CONTEXTS_AT_ONCE = 12;

function describeAgent({ summary, problems }: AgentReport): Result[] {
  const results = problems.map(
    ({ error, fatal }): Result => ({
      ...(fatal ? fail : warn)(error),
      hop: error.code === 'agent-login-waiting' ? 'credential' : 'kubeconfig',
    }),
  );
  return summary ? [{ ...pass(summary), hop: 'kubeconfig' }, ...results] : results;
}

async function examineEvery(
  run: Run,
  config: Kubeconfig,
  examineOneContext: (start: CheckState<never>) => Promise<ContextReport>,
): Promise<ContextReport[]> {
  let [done, prompting] = [0, 0];
  const report = (): void => {
    if (prompting === 0) run.onProgress({ message: `examined ${done} of ${config.contexts.size} contexts` });
  };
  const serialize: Run['serialize'] = (work) =>
    run.serialize(() => {
      prompting += 1;
      return work().finally(() => (prompting -= 1));
    });
  const onProgress = (progress: Progress): void => (progress.mayPrompt ? run.onProgress(progress) : report());
  const examineOne = async (context: string): Promise<ContextReport> => {
    run.options.signal?.throwIfAborted();
    const start = { ...run, serialize, onProgress, options: { ...run.options, context }, config, results: [] };
    const result = await examineOneContext(start);
    done += 1;
    report();
    return result;
  };
  const limit = pLimit(CONTEXTS_AT_ONCE);
  const results = Array.from(config.contexts.keys(), (context) => limit(examineOne, context));
  // After an abort, every plugin has to be ended before the caller goes on.
  await Promise.allSettled(results);
  return Promise.all(results);
}

/** The request that failed is explained with an open session, in its own context. A login is not made twice. */
async function examineWithCommand(
  start: CheckState<never>,
  examineHops: (start: CheckState<never>) => Promise<CheckState<never>>,
  watch: () => Promise<CommandOutcome>,
): Promise<CheckState<never>> {
  const before = await examineHops(start);
  const command = await watch();
  const examined = start.options.context || start.config?.currentContext;
  const used = findCause(command)?.request.context;
  const named = command.failure && findNamedContext(command);
  const context = used !== undefined && start.config?.contexts.has(used) ? used : named;
  const isElsewhere = context && context !== examined;
  if (isElsewhere) return examineHops({ ...start, command, options: { ...start.options, context } });
  if (command.failure && before.session) return examineHops({ ...start, command });
  return { ...before, results: [...before.results, ...(await COMMAND_STEP({ ...before, command }))] };
}

async function examineAll(run: Run, { agent, watch }: ExamineHooks): Promise<ContextReport[]> {
  const files = await runSteps(FILE_STEPS, { ...run, results: [] });
  const results = [...files.results, ...(agent ? describeAgent(agent) : [])];
  const sources: Sources = new Map();
  const examineHops = (start: CheckState<never>): Promise<CheckState<never>> =>
    examineContext(start, sources, Boolean(agent?.summary));
  const examineOne = async (start: CheckState<never>): Promise<ContextReport> => {
    const state = await (watch ? examineWithCommand(start, examineHops, watch) : examineHops(start));
    // The agent's own account of why it does not answer is the better one.
    const isRepeat = (result: Result): boolean =>
      result.code === 'agent-not-running' &&
      result.hop === 'network' &&
      hasFound(start.results, 'agent-not-running', 'agent-unresponsive');
    return reportContext({ ...state, results: state.results.filter((result) => !isRepeat(result)) });
  };
  const { config } = files;
  if (!run.options.all || !config?.contexts.size) return [await examineOne({ ...files, results })];
  // A problem with a file belongs to no single context.
  return [...(results.length > 0 ? [toReport('', results)] : []), ...(await examineEvery(run, config, examineOne))];
}

/** The report of `diagnose`, with what the command line needs besides. */
export async function examine(options: DiagnoseOptions, hooks: ExamineHooks = {}): Promise<Examination> {
  checkDiagnoseOptions(options);
  options.signal?.throwIfAborted();
  // A plugin's stderr is shown only to someone who could act on it. Its last lines are in the report.
  const onHelperStderr = (chunk: Uint8Array): void => {
    if (process.stderr.isTTY) process.stderr.write(chunk);
  };
  const contexts = await examineAll(
    {
      options,
      host: createHost({ ...options.host, onHelperStderr: options.host?.onHelperStderr ?? onHelperStderr }),
      timeout: options.requestTimeout || STEP_TIMEOUT_MS,
      repairing: hooks.repairing ?? false,
      pruning: hooks.pruning ?? false,
      program: hooks.program,
      isWatching: hooks.watch !== undefined,
      onProgress: hooks.onProgress ?? ((): void => {}),
      logins: new Map(),
      serialize: pLimit(1),
    },
    hooks,
  );
  options.signal?.throwIfAborted();
  const findings = contexts.flatMap((context) => context.findings);
  const report = { version: 1, ok: !hasFailed(findings), findings } as const;
  return { report, contexts, repairs: contexts.flatMap((context) => context.repairs) };
}

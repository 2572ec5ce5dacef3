// Doctor takes the steps of a request one hop at a time, and explains the ones that fail. The way in is `examine`.
// checks.ts lists the checks, and each hop has a folder.
import pLimit from 'p-limit';
import { createHost } from '../core/host.js';
import type { Kubeconfig } from '../kubeconfig/load.js';
import type { Progress, Run } from './check.js';
import { CONTEXT_STEPS, FILE_STEPS, reportContext, runSteps } from './checks.js';
import { type ContextReport, type Finding, toReport } from './finding.js';
import type { Repair } from './repair/change.js';
import { checkDiagnoseOptions, type DiagnoseOptions } from './options.js';
import { hasFailed } from './result.js';

/** What `kubecred doctor -o json` prints. It holds no secret. */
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

export interface ExamineHooks {
  readonly repairing?: boolean;
  readonly onProgress?: (progress: Progress) => void;
}

// client-go's limit for a TLS handshake.
const STEP_TIMEOUT_MS = 10_000;
const CONTEXTS_AT_ONCE = 12;

async function examineEvery(run: Run, config: Kubeconfig): Promise<ContextReport[]> {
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
    const state = await runSteps(CONTEXT_STEPS, start);
    done += 1;
    report();
    return reportContext(state);
  };
  const limit = pLimit(CONTEXTS_AT_ONCE);
  const results = Array.from(config.contexts.keys(), (context) => limit(examineOne, context));
  // After an abort, every plugin has to be ended before the caller goes on.
  await Promise.allSettled(results);
  return Promise.all(results);
}

async function examineAll(run: Run): Promise<ContextReport[]> {
  const files = await runSteps(FILE_STEPS, { ...run, results: [] });
  const { config, results } = files;
  if (!run.options.all || !config?.contexts.size) return [reportContext(await runSteps(CONTEXT_STEPS, files))];
  // A problem with a file belongs to no single context.
  return [...(results.length > 0 ? [toReport('', results)] : []), ...(await examineEvery(run, config))];
}

/** {@link diagnose}, with what the command line needs besides. */
export async function examine(options: DiagnoseOptions, hooks: ExamineHooks = {}): Promise<Examination> {
  checkDiagnoseOptions(options);
  options.signal?.throwIfAborted();
  // A plugin's stderr is shown only to someone who could act on it. Its last lines are in the report.
  const onHelperStderr = (chunk: Uint8Array): void => {
    if (process.stderr.isTTY) process.stderr.write(chunk);
  };
  const contexts = await examineAll({
    options,
    host: createHost({ ...options.host, onHelperStderr: options.host?.onHelperStderr ?? onHelperStderr }),
    timeout: options.requestTimeout || STEP_TIMEOUT_MS,
    repairing: hooks.repairing ?? false,
    onProgress: hooks.onProgress ?? ((): void => {}),
    logins: new Map(),
    serialize: pLimit(1),
  });
  options.signal?.throwIfAborted();
  const findings = contexts.flatMap((context) => context.findings);
  const report = { version: 1, ok: !hasFailed(findings), findings } as const;
  return { report, contexts, repairs: contexts.flatMap((context) => context.repairs) };
}

export async function diagnose(options: DiagnoseOptions = {}): Promise<Report> {
  return (await examine(options)).report;
}

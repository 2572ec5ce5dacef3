import pLimit from 'p-limit';
import { createHost } from '../core/host.js';
import type { Kubeconfig } from '../kubeconfig/load.js';
import { type ContextResult, examineContext } from './context.js';
import type { Finding } from './finding.js';
import { examineFiles } from './kubeconfig/files.js';
import { createLedger } from './ledger.js';
import { hasFailed, type Repair } from './observation.js';
import { checkDiagnoseOptions, type DiagnoseOptions } from './options.js';
import type { Progress, Run } from './visit.js';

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
  readonly contexts: readonly ContextResult[];
  readonly repairs: readonly Repair[];
}

export interface ExamineHooks {
  readonly repairing?: boolean;
  readonly onProgress?: (progress: Progress) => void;
}

// client-go's limit for a TLS handshake.
const STEP_TIMEOUT_MS = 10_000;
const CONTEXTS_AT_ONCE = 12;

async function examineEvery(run: Run, config: Kubeconfig): Promise<ContextResult[]> {
  let [done, prompting] = [0, 0];
  const report = (): void => {
    if (prompting === 0) run.onProgress({ message: `examined ${done} of ${config.contexts.size} contexts` });
  };
  const inTurn: Run['inTurn'] = (work) =>
    run.inTurn(() => {
      prompting += 1;
      return work().finally(() => (prompting -= 1));
    });
  const onProgress = (progress: Progress): void => (progress.mayPrompt ? run.onProgress(progress) : report());
  const examineOne = async (context: string): Promise<ContextResult> => {
    run.options.signal?.throwIfAborted();
    const result = await examineContext({ ...run, inTurn, onProgress, options: { ...run.options, context } }, config);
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

async function examineAll(run: Run): Promise<ContextResult[]> {
  const { config, observations } = await examineFiles(run);
  if (config && !(run.options.all && config.contexts.size > 0))
    return [await examineContext(run, config, observations)];
  // What is wrong with a file belongs to no one context.
  const ledger = createLedger(run.options.context ?? '');
  ledger.add('kubeconfig', ...observations);
  if (!config) return [ledger.close('not checked, since the kubeconfig cannot be used')];
  return [...(observations.length > 0 ? [ledger.close()] : []), ...(await examineEvery(run, config))];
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
    inTurn: pLimit(1),
  });
  options.signal?.throwIfAborted();
  const findings = contexts.flatMap((context) => context.findings);
  const report = { version: 1, ok: !hasFailed(findings), findings } as const;
  return { report, contexts, repairs: contexts.flatMap((context) => context.repairs) };
}

export async function diagnose(options: DiagnoseOptions = {}): Promise<Report> {
  return (await examine(options)).report;
}

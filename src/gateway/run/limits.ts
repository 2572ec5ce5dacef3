// The flags of `run` that limit or record the command.
import { usageError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { quote } from '../../core/text.js';
import { type RecordedWrite, createJournal, type Journal } from '../policy/journal.js';
import type { Learner } from '../policy/learn.js';
import { loadPolicy, type Policy, type PolicyFlags, resolveFlagPath } from '../policy/policy.js';
import type { SandboxFlags, SandboxKind } from '../sandbox/layout.js';

export interface LimitFlags extends PolicyFlags, SandboxFlags {
  readonly learn?: string;
  readonly listen?: string;
}

export interface RunLimits {
  readonly policy: Policy;
  readonly journal: Journal;
  /** What the command has changed so far. */
  readonly changes: readonly RecordedWrite[];
  readonly learner?: Learner;
  /** The files of the rules, the audit and the learnt roles. */
  readonly files: readonly string[];
  /** Call it after the gateway has closed. */
  close(): Promise<void>;
}

const LIMIT_FLAGS = ['readOnly', 'onlyNamespace', 'rules', 'ask'] as const;
const GATEWAY_FLAGS = [...LIMIT_FLAGS, 'audit', 'learn', 'isolate', 'listen'] as const;

function firstGiven(flags: LimitFlags, names: readonly (keyof LimitFlags)[]): string | undefined {
  const name = names.find((each) => flags[each] !== undefined && flags[each] !== false);
  return name && `--${name.replace(/[A-Z]/g, '-$&').toLowerCase()}`;
}

export function checkLimitFlags(flags: LimitFlags & { readonly files?: boolean }): void {
  const needsGateway = flags.files && firstGiven(flags, GATEWAY_FLAGS);
  if (needsGateway) {
    throw usageError(
      `${needsGateway} cannot be used with --files, which gives the command the real credential`,
      'Leave out --files. For a container with its own network, use --listen ADDRESS.',
    );
  }
  const needsIsolate = !flags.isolate && firstGiven(flags, ['allowRead', 'allowWrite', 'allowHost']);
  if (needsIsolate) throw usageError(`${needsIsolate} has no effect without --isolate`, 'Add --isolate.');
  const name = flags.allowEnv?.find((each) => !/^(?!HOME$|KUBECONFIG$)[A-Za-z_]\w*$/.test(each));
  if (name === undefined) return;
  throw usageError(
    `--allow-env cannot pass ${quote(name.replace(/=.*/s, '=...'))}`,
    'Give only the name of a variable that is set here. HOME and KUBECONFIG are set by kubecred.',
  );
}

/** A flag that forbids something hides the logins. Recording is not a limit. */
export function chooseSandbox(flags: LimitFlags): SandboxKind | undefined {
  if (flags.isolate) return 'isolate';
  if (firstGiven(flags, LIMIT_FLAGS) && flags.isolate === undefined) return 'hide';
  if (flags.allowEnv) throw usageError('--allow-env has no effect without --isolate or a limit', 'Add --isolate.');
  return undefined;
}

/** Returns nothing for a command that is neither limited nor recorded. `namespace` is the context's. */
export async function loadLimits(flags: LimitFlags, host: Host, namespace: string): Promise<RunLimits | undefined> {
  const learnFile = flags.learn === undefined ? undefined : resolveFlagPath('--learn', flags.learn, host);
  const policy = await loadPolicy(flags, host, namespace);
  // An isolated command gets a policy too, which keeps the details of a failed login from it.
  if (!policy && !learnFile && !flags.isolate) return undefined;
  if (learnFile && learnFile === policy?.audit) throw usageError('--learn names the audit file', 'Name another file.');
  const learner = learnFile ? (await import('../policy/learn.js')).createLearner(learnFile, namespace) : undefined;
  const changes: RecordedWrite[] = [];
  const journal = createJournal(policy?.audit, (change) => changes.push(change));
  return {
    policy: policy ?? {},
    journal,
    changes,
    learner,
    files: [policy?.rules?.file, policy?.audit, learnFile].filter((file) => file !== undefined),
    async close() {
      await journal.close();
      learner?.close();
    },
  };
}

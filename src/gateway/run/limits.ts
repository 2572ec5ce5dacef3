// The flags of `run` that limit or record the command.
import { usageError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { type Change, createJournal, type Journal } from '../policy/journal.js';
import type { Learner } from '../policy/learn.js';
import { loadPolicy, type Policy, type PolicyFlags, resolveFlagPath } from '../policy/policy.js';
import { checkSandboxFlags, type SandboxFlags } from '../sandbox/flags.js';

export interface LimitFlags extends PolicyFlags, SandboxFlags {
  readonly learn?: string;
}

export interface Limits {
  readonly policy: Policy;
  readonly journal: Journal;
  /** What the command has changed so far. */
  readonly changes: readonly Change[];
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
  checkSandboxFlags(flags);
}

/** Whether the flags forbid something. Recording is not a limit. */
export function isLimited(flags: LimitFlags): boolean {
  return firstGiven(flags, LIMIT_FLAGS) !== undefined;
}

/** Returns nothing for a command that is neither limited nor recorded. `namespace` is the context's. */
export async function loadLimits(flags: LimitFlags, host: Host, namespace: string): Promise<Limits | undefined> {
  const learnFile = flags.learn === undefined ? undefined : resolveFlagPath('--learn', flags.learn, host);
  const policy = await loadPolicy(flags, host, namespace);
  // An isolated command gets a policy too, which keeps the details of a failed login from it.
  if (!policy && !learnFile && !flags.isolate) return undefined;
  if (learnFile && learnFile === policy?.audit) throw usageError('--learn names the audit file', 'Name another file.');
  const learner = learnFile ? (await import('../policy/learn.js')).createLearner(learnFile, namespace) : undefined;
  const changes: Change[] = [];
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

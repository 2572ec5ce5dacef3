// Which sandbox the flags of `run` ask for.
import { usageError } from '../../core/error.js';
import { quote } from '../../core/text.js';

export interface SandboxFlags {
  /** False for `--no-isolate`. */
  readonly isolate?: boolean;
  readonly allowRead?: readonly string[];
  readonly allowWrite?: readonly string[];
  readonly allowEnv?: readonly string[];
  readonly allowHost?: readonly string[];
  readonly listen?: string;
  readonly ask?: boolean;
}

/** `hide`: the command sees everything but the logins. `isolate`: it sees only what it is given. */
export type SandboxKind = 'hide' | 'isolate';

const ISOLATE_FLAGS = {
  allowRead: '--allow-read',
  allowWrite: '--allow-write',
  allowHost: '--allow-host',
} as const;

export function checkSandboxFlags(flags: SandboxFlags): void {
  const [, flag] = Object.entries(ISOLATE_FLAGS).find(([name]) => Reflect.get(flags, name) !== undefined) ?? [];
  if (flag && !flags.isolate) throw usageError(`${flag} has no effect without --isolate`, 'Add --isolate.');
  const name = flags.allowEnv?.find((each) => !/^(?!HOME$|KUBECONFIG$)[A-Za-z_]\w*$/.test(each));
  if (name === undefined) return;
  throw usageError(
    `--allow-env cannot pass ${quote(name.replace(/=.*/s, '=...'))}`,
    'Give only the name of a variable that is set here. HOME and KUBECONFIG are set by kubecred.',
  );
}

export function chooseSandbox({ isolate, allowEnv }: SandboxFlags, isLimited: boolean): SandboxKind | undefined {
  if (isolate) return 'isolate';
  if (isLimited && isolate === undefined) return 'hide';
  if (allowEnv) throw usageError('--allow-env has no effect without --isolate or a limit', 'Add --isolate.');
  return undefined;
}

// Which sandbox the flags of `run` ask for.
import { usageError } from '../../core/error.js';

export interface SandboxFlags {
  /** False for `--no-isolate`. */
  readonly isolate?: boolean;
  readonly allowRead?: readonly string[];
  readonly allowWrite?: readonly string[];
  readonly allowEnv?: readonly string[];
  readonly allowHost?: readonly string[];
  readonly listen?: string;
}

/** `hide`: the command sees everything but the logins. `isolate`: it sees only what it is given. */
export type SandboxKind = 'hide' | 'isolate';

const ISOLATE_FLAGS = {
  allowRead: '--allow-read',
  allowWrite: '--allow-write',
  allowEnv: '--allow-env',
  allowHost: '--allow-host',
} as const;

export function checkSandboxFlags(flags: SandboxFlags): void {
  const [, flag] = Object.entries(ISOLATE_FLAGS).find(([name]) => Reflect.get(flags, name) !== undefined) ?? [];
  if (flag && !flags.isolate) throw usageError(`${flag} has no effect without --isolate`, 'Add --isolate.');
}

export function chooseSandbox({ isolate }: SandboxFlags, isLimited: boolean): SandboxKind | undefined {
  if (isolate) return 'isolate';
  return isLimited && isolate === undefined ? 'hide' : undefined;
}

// A policy limits what one caller may do through the gateway, in the language of RBAC. `loadPolicy` turns flags into
// plain data, and stages/authorize.ts applies that data to each request.
import { resolve } from 'node:path';
import * as v from 'valibot';
import { usageError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { shellCommand } from '../../core/shell-command.js';
import { checkName } from '../../kube/names.js';
import { roleSchema } from '../../kube/rbac.js';
import { checkAuditFile } from './audit-file.js';

export interface PolicyFlags {
  readonly readOnly?: boolean;
  readonly onlyNamespace?: readonly string[];
  readonly rules?: string;
  readonly ask?: boolean;
  readonly audit?: string;
}

/** The agent stores it. An unknown field may be a limit of a later version, so it is an error. */
export const policySchema = v.strictObject({
  readOnly: v.optional(v.boolean()),
  namespaces: v.optional(v.array(v.string())),
  /** The roles as they were when the file was read. A later edit has no effect. */
  rules: v.optional(v.strictObject({ file: v.string(), roles: v.array(roleSchema) })),
  /** What the rest does not allow is held for a person. Reading is allowed, as with `readOnly`. */
  ask: v.optional(v.boolean()),
  audit: v.optional(v.string()),
});

export type Policy = v.InferOutput<typeof policySchema>;

/** The absolute path of a flag's file. An empty value, as from an unset variable, must not mean "no limit". */
export function resolveFlagPath(flag: string, value: string, host: Host): string {
  if (value === '') throw usageError(`${flag} is empty`, 'Name a file, or leave the flag out.');
  return resolve(host.cwd, value);
}

/** Returns nothing if no flag is set. `namespace` is for a Role that names none. */
export async function loadPolicy(flags: PolicyFlags, host: Host, namespace?: string): Promise<Policy | undefined> {
  const policy: Policy = {};
  if (flags.readOnly) policy.readOnly = true;
  if (flags.ask) policy.ask = true;
  if (flags.onlyNamespace) {
    policy.namespaces = [...new Set(flags.onlyNamespace.flatMap((names) => names.split(',')))];
    for (const name of policy.namespaces) checkName('label', 'namespace', name);
  }
  if (flags.rules !== undefined) {
    const file = resolveFlagPath('--rules', flags.rules, host);
    policy.rules = { file, roles: await (await import('../../kube/rules-file.js')).loadRules(file, namespace) };
  }
  if (flags.audit !== undefined) {
    policy.audit = resolveFlagPath('--audit', flags.audit, host);
    if (policy.audit === policy.rules?.file) throw usageError('--audit names the rules file', 'Name another file.');
    checkAuditFile(policy.audit);
  }
  return Object.keys(policy).length > 0 ? policy : undefined;
}

/** The flags that give this policy. */
export function describePolicy({ readOnly, namespaces = [], rules, ask, audit }: Policy): string {
  return shellCommand(
    ...(readOnly ? ['--read-only'] : []),
    ...namespaces.flatMap((name) => ['--only-namespace', name]),
    ...(rules ? ['--rules', rules.file] : []),
    ...(ask ? ['--ask'] : []),
    ...(audit ? ['--audit', audit] : []),
  );
}

/** Whether it forbids something. Recording is not a limit. */
export function limitsRequests({ readOnly, namespaces, rules, ask }: Policy): boolean {
  return Boolean(readOnly || namespaces || rules || ask);
}

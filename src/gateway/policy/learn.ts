// `--learn`: collects the rights that a run used, and writes them as roles.
import { closeSync, constants, fstatSync, ftruncateSync, writeFileSync } from 'node:fs';
import * as v from 'valibot';
import { parseJson } from '../../core/encoding.js';
import { KubecredError } from '../../core/error.js';
import { formatYaml } from '../../kubeconfig/write.js';
import { RBAC_GROUP } from '../../kube/manifests.js';
import { deriveName } from '../../kube/names.js';
import { type Access, type ResourceAccess, type Role, roleManifest, type Rule, ruleSchema } from '../../kube/rbac.js';
import { PLAIN_JSON, readReply, type Stage, withHeaders } from '../exchange.js';
import { isStream, openOutput, outputProblem } from './audit-file.js';
import { isBaseline } from './authorize.js';
import { planLeastRoles } from './least-roles.js';

export interface Learner {
  readonly file: string;
  readonly observe: Stage;
  /** Writes the roles. If the command sent no request, a file with earlier content is kept and nothing is returned. */
  save(): Role[] | undefined;
  close(): void;
}

const HEADER =
  '# The rights that one run used, recorded by "kubecred run --learn". Review them before you grant them.\n';

const rbacObjectSchema = v.object({
  rules: v.nullish(v.array(ruleSchema), []),
  roleRef: v.optional(v.object({ kind: v.string(), name: v.string() })),
});

function expand(rule: Rule, namespace: string): Access[] {
  const { verbs, apiGroups = [], resources = [], resourceNames = [], nonResourceURLs = [] } = rule;
  const names = resourceNames.length > 0 ? resourceNames : [''];
  return verbs.flatMap((verb): Access[] => [
    ...nonResourceURLs.map((path) => ({ verb, path })),
    ...apiGroups.flatMap((group) =>
      resources.flatMap((resource) =>
        names.map((name) => ({ verb, group, resource, subresource: '', name, namespace })),
      ),
    ),
  ]);
}

/**
 * The server's check against escalation, which no request shows. The writer of a role must hold all that it grants,
 * which is less than `escalate` would give. The writer of a binding must be allowed to bind that role.
 */
function hiddenRights(stored: unknown, { namespace }: ResourceAccess): Access[] {
  const parsed = v.safeParse(rbacObjectSchema, stored);
  if (!parsed.success) return [];
  const { rules, roleRef } = parsed.output;
  if (!roleRef) return rules.flatMap((rule) => expand(rule, namespace));
  const resource = `${roleRef.kind.toLowerCase()}s`;
  return [{ verb: 'bind', group: RBAC_GROUP, resource, subresource: '', name: roleRef.name, namespace }];
}

function unwritableError(file: string, cause: unknown): KubecredError {
  return new KubecredError('file-unwritable', `the file of --learn cannot be written: ${outputProblem(cause)}`, {
    origin: { file },
    fix: 'Name a file that you can write, in a folder that exists.',
    details: { file },
    cause,
  });
}

/** The file is opened at once, so the command cannot redirect the write. `namespace` is for a run that needs no right. */
export function createLearner(file: string, namespace: string): Learner {
  const attempt = <T>(work: () => T): T => {
    try {
      return work();
    } catch (cause) {
      throw unwritableError(file, cause);
    }
  };
  const fd = attempt(() => openOutput(file, isStream(file) ? constants.O_APPEND : 0));
  const used = new Map<string, Access>();
  let sawRequest = false;
  const add = (accesses: readonly Access[]): void => {
    for (const access of accesses) if (!isBaseline(access)) used.set(JSON.stringify(access), access);
  };

  const observe: Stage = async (exchange, next) => {
    const classified = exchange.classify();
    if (classified instanceof KubecredError) return next(exchange);
    const { info, needs } = classified;
    const object = 'path' in info ? undefined : info;
    const writesRbac = object?.group === RBAC_GROUP && /^(?:create|update|patch)$/.test(info.verb);
    const acceptsJson = /json|\*\/\*/.test(exchange.request.headers.accept ?? '*/*');
    const answer = await next(writesRbac && acceptsJson ? withHeaders(exchange, PLAIN_JSON) : exchange);
    sawRequest = true;
    // A 404 counts: a program that looks before it creates must get that answer again, and not a 403.
    if (answer.status === 401 || answer.status === 403) return answer;
    // For an exec over WebSocket, the gateway needs `create` and the server `get`.
    add([info, ...needs]);
    if (answer.status === 201 && object?.verb === 'update') add([{ ...object, verb: 'create' }]);
    if (!writesRbac || answer.status >= 300) return answer;
    const { bytes, reply } = await readReply(answer);
    add(hiddenRights(parseJson(bytes?.toString() ?? ''), object));
    return reply;
  };

  const save = (): Role[] | undefined => {
    const isFile = !isStream(file) && fstatSync(fd).isFile();
    if (!sawRequest && isFile && fstatSync(fd).size > 0) return undefined;
    const name = deriveName(['learnt'], [file]);
    const roles = used.size > 0 ? planLeastRoles(name, [...used.values()]) : [{ name, namespace, rules: [] }];
    const bytes = Buffer.from(HEADER + roles.map((role) => formatYaml(roleManifest(role))).join('---\n'));
    writeFileSync(fd, bytes);
    if (isFile) ftruncateSync(fd, bytes.length);
    return roles;
  };
  return { file, observe, save: () => attempt(save), close: () => closeSync(fd) };
}

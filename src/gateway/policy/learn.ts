// `--learn`: collects the rights that a run used, and writes them as roles.
import * as v from 'valibot';
import { parseJson } from '../../core/encoding.js';
import { KubecredError } from '../../core/error.js';
import { quote } from '../../core/text.js';
import { RBAC_GROUP } from '../../kube/manifests.js';
import { deriveName } from '../../kube/names.js';
import { type Access, type ResourceAccess, type Role, ruleSchema } from '../../kube/rbac.js';
import { PLAIN_JSON, readReply, type Stage, withHeaders } from '../exchange.js';
import { effectOnAllSecrets, isBaseline } from './authorize.js';
import { HELM_NOTE, widenForHelm } from './helm-records.js';
import { planLeastRoles } from './least-roles.js';
import { expandRule } from './needs.js';
import { createRolesFile } from './roles-file.js';

export interface Learner {
  readonly file: string;
  readonly observe: Stage;
  /** Writes the roles. If the command failed or sent no request, earlier ones are kept and nothing is returned. */
  save(succeeded: boolean): Learnt | undefined;
  close(): void;
}

export interface Learnt {
  readonly roles: readonly Role[];
  /** Where the roles allow more than the run did. */
  readonly notes: readonly string[];
}

const rbacObjectSchema = v.object({
  rules: v.nullish(v.array(ruleSchema), []),
  roleRef: v.optional(v.object({ kind: v.string(), name: v.string() })),
});

/**
 * The server's check against escalation, which no request shows. The writer of a role must hold all that it grants,
 * which is less than `escalate` would give. The writer of a binding must be allowed to bind that role.
 */
function hiddenRights(stored: unknown, { namespace }: ResourceAccess): Access[] {
  const parsed = v.safeParse(rbacObjectSchema, stored);
  if (!parsed.success) return [];
  const { rules, roleRef } = parsed.output;
  if (!roleRef) return rules.flatMap((rule) => rule.verbs.flatMap((verb) => expandRule(rule, verb, namespace)));
  const resource = `${roleRef.kind.toLowerCase()}s`;
  return [{ verb: 'bind', group: RBAC_GROUP, resource, subresource: '', name: roleRef.name, namespace }];
}

/** A sentence for each namespace in which the roles apply to every Secret. */
function describeSecretRights(accesses: readonly Access[]): string[] {
  const effects = new Map<string, Set<string>>();
  for (const access of accesses) {
    const effect = effectOnAllSecrets(access);
    if (!effect || 'path' in access) continue;
    effects.set(access.namespace, (effects.get(access.namespace) ?? new Set<string>()).add(effect));
  }
  return [...effects].map(([namespace, all]) => {
    const place = namespace ? `the namespace ${quote(namespace)}` : 'the cluster';
    return `These roles allow their holder to ${new Intl.ListFormat('en').format([...all].sort())} every Secret in ${place}.`;
  });
}

/** `namespace` is for a run that needs no right. */
export function createLearner(file: string, namespace: string): Learner {
  const output = createRolesFile(file);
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

  const save: Learner['save'] = (succeeded) => {
    if (output.hadRoles && !(succeeded && sawRequest)) return undefined;
    const name = deriveName(['learnt'], [file]);
    const accesses = [...used.values()];
    const needed = accesses.flatMap((access) => widenForHelm(access) ?? access);
    const roles = needed.length > 0 ? planLeastRoles(name, needed) : [{ name, namespace, rules: [] }];
    const notes = [...describeSecretRights(needed), ...(accesses.some(widenForHelm) ? [HELM_NOTE] : [])];
    output.write(roles, notes);
    return { roles, notes };
  };
  return { file, observe, save, close: () => output.close() };
}

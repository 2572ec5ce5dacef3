// Reads the Roles and ClusterRoles of `--rules`. A misspelt field would widen a rule, so nothing unknown is skipped.
import { decodeText, isMapping } from '../core/encoding.js';
import { KubecredError } from '../core/error.js';
import { fileProblem, MIB, readLimited } from '../core/files.js';
import { editDistance } from '../core/nearest.js';
import { lineAt, quote } from '../core/text.js';
import type { YamlPath } from '../kubeconfig/yaml-lines.js';
import { suspectsNear } from '../kubeconfig/yaml-suspects.js';
import { findRepeatedKey, parseYaml } from '../kubeconfig/yaml.js';
import { RBAC_API } from './manifests.js';
import { isValidName } from './names.js';
import type { Role, Rule } from './rbac.js';

// Room for what --learn writes on a cluster with the 10,000 namespaces that Kubernetes is tested with.
export const MAX_RULES_BYTES = 32 * MIB;
const MAX_DOCUMENTS = 50_000;
// For all documents together, with their aliases written out.
const MAX_VALUES = 5_000_000;
const words = (text: string): string[] => text.split(' ');

const RESOURCE_VERBS = words(
  'get list watch create update patch delete deletecollection proxy bind escalate impersonate use approve sign attest *',
);
const VERBS = [...RESOURCE_VERBS, ...words('head post put options')];
// What people write when they mean several verbs. No request has them.
const MISTAKEN_VERBS = words('read write all');
const RULE_FIELDS = words('apiGroups resources resourceNames nonResourceURLs verbs');
// With those that the server adds, so that the output of `kubectl get -o yaml` can be used as it is.
const METADATA_FIELDS = words(
  'name namespace labels annotations creationTimestamp resourceVersion uid generation generateName selfLink managedFields ownerReferences finalizers',
);

type Fail = (path: YamlPath, summary: string, fix: string) => never;

function below(fail: Fail, ...parent: YamlPath): Fail {
  return (path, summary, fix) => fail([...parent, ...path], summary, fix);
}

function parseFields(value: unknown, what: string, known: readonly string[], fail: Fail): Record<string, unknown> {
  const fix = `The fields of ${what} are: ${known.join(', ')}.`;
  if (!isMapping(value)) return fail([], `${what} must be a mapping`, fix);
  const unknown = Object.keys(value).find((key) => !known.includes(key));
  return unknown === undefined ? value : fail([unknown], `${what} has the unknown field ${quote(unknown)}`, fix);
}

function parseList(fields: Record<string, unknown>, key: string, fail: Fail): unknown[] {
  const value = fields[key] ?? [];
  return Array.isArray(value) ? value : fail([key], `${key} must be a list`, `Write it as ${key}: [...].`);
}

/** RBAC takes any word as a verb, and add-ons define their own. Only one that looks like a mistake is refused. */
function isMistaken(verb: string): boolean {
  if (VERBS.includes(verb)) return false;
  if (!/^[^\s,*]+$/.test(verb) || MISTAKEN_VERBS.includes(verb)) return true;
  const isNear = (known: string): boolean =>
    Math.abs(known.length - verb.length) <= 1 && editDistance(known, verb.toLowerCase()) <= 1;
  return VERBS.some(isNear);
}

function parseRule(value: unknown, isNamespaced: boolean, fail: Fail): Rule {
  const fields = parseFields(value, 'a rule', RULE_FIELDS, fail);
  const texts = (key: string): string[] =>
    parseList(fields, key, fail).map((item, index) =>
      typeof item === 'string'
        ? item
        : fail([key, index], `an item of ${key} is not text`, 'Put it in quotes. The core API group is "".'),
    );
  const required = (key: string, example: string): string[] => {
    const items = texts(key);
    return items.length > 0 ? items : fail([key], `a rule has no ${key}`, `Add them, such as ${key}: ${example}.`);
  };
  const [nonResourceURLs, resourceNames] = [texts('nonResourceURLs'), texts('resourceNames')];
  const verbs = required('verbs', '[get, list]');
  for (const [index, verb] of verbs.entries()) {
    if (isMistaken(verb)) {
      const fix = `Kubernetes' own verbs are: ${RESOURCE_VERBS.join(', ')}.`;
      fail(['verbs', index], `a rule has the unknown verb ${quote(verb)}`, fix);
    }
  }
  if (nonResourceURLs.length === 0) {
    const [apiGroups, resources] = [required('apiGroups', '[""]'), required('resources', '[pods]')];
    return { apiGroups, resources, ...(resourceNames.length > 0 && { resourceNames }), verbs };
  }
  if (isNamespaced || [...texts('apiGroups'), ...texts('resources'), ...resourceNames].length > 0) {
    const summary = `nonResourceURLs cannot be used ${isNamespaced ? 'in a Role' : 'together with resources'}`;
    fail(['nonResourceURLs'], summary, 'Give them a rule of their own, in a ClusterRole.');
  }
  return { nonResourceURLs, verbs };
}

function parseRole(value: Record<string, unknown>, defaultNamespace: string | undefined, fail: Fail): Role {
  const isNamespaced = value.kind === 'Role';
  const what = isNamespaced ? 'a Role' : 'a ClusterRole';
  parseFields(value, what, words(`apiVersion kind metadata rules${isNamespaced ? '' : ' aggregationRule'}`), fail);
  if (value.apiVersion !== RBAC_API) {
    fail(['apiVersion'], `${what} has a missing or unknown apiVersion`, `Write:\n  apiVersion: ${RBAC_API}`);
  }
  const metadata = parseFields(value.metadata ?? {}, 'metadata', METADATA_FIELDS, below(fail, 'metadata'));
  const { name } = metadata;
  if (!isValidName('segment', name)) return fail(['metadata'], `${what} has no valid name`, 'Set metadata.name.');
  const rules = parseList(value, 'rules', fail).map((rule, index) =>
    parseRule(rule, isNamespaced, below(fail, 'rules', index)),
  );
  if (value.aggregationRule && rules.length === 0) {
    const fix = 'Use the output of "kubectl get clusterrole NAME -o yaml", which lists the aggregated rules.';
    fail(['aggregationRule'], `the ClusterRole ${quote(name)} has only an aggregationRule`, fix);
  }
  if (!isNamespaced) {
    // The server ignores the field. Whoever wrote it expects a limit.
    if (!metadata.namespace) return { name, rules };
    const fix = 'A ClusterRole applies everywhere. Remove the namespace, or make it a Role.';
    return fail(['metadata', 'namespace'], `the ClusterRole ${quote(name)} has a namespace`, fix);
  }
  const namespace = metadata.namespace || defaultNamespace;
  if (isValidName('label', namespace)) return { name, namespace, rules };
  const fix = 'Set metadata.namespace, or leave it out and pass -n NAMESPACE.';
  return fail(['metadata', 'namespace'], `the Role ${quote(name)} has no valid namespace`, fix);
}

function parseObject(value: unknown, namespace: string | undefined, fail: Fail): Role[] {
  const fix = 'Use only objects of kind Role or ClusterRole. They need no bindings.';
  if (!isMapping(value) || typeof value.kind !== 'string') return fail([], 'an object has no kind', fix);
  if (/^(?:Cluster)?Role$/.test(value.kind)) return [parseRole(value, namespace, fail)];
  if (value.kind !== 'List') return fail(['kind'], `the kind ${quote(value.kind)} is not a role`, fix);
  parseFields(value, 'a List', words('apiVersion kind metadata items'), fail);
  return parseList(value, 'items', fail).flatMap((item, index) =>
    parseObject(item, namespace, below(fail, 'items', index)),
  );
}

/** `namespace` is for a Role that names none, as in `kubectl apply`. */
export function parseRules(text: string, file: string, namespace?: string): Role[] {
  const invalid = (summary: string, fix: string, line?: number, evidence?: string[]): KubecredError =>
    new KubecredError('rules-invalid', `the rules file is not valid: ${summary}`, {
      origin: { file, line },
      evidence,
      fix,
    });
  const roles: Role[] = [];
  let values = 0;
  for (let [rest, linesBefore, count] = [text.replace(/\r\n?/g, '\n'), 0, 1]; rest !== ''; count++) {
    if (count > MAX_DOCUMENTS) throw invalid(`it has over ${MAX_DOCUMENTS} documents`, 'Keep only the needed roles.');
    const document = parseYaml(rest);
    if ('problem' in document) {
      const line = document.line && linesBefore + document.line;
      throw invalid(document.reason, 'Correct that line. Indent with spaces.', line, suspectsNear(text, line ?? 1));
    }
    values += document.size;
    if (values > MAX_VALUES) throw invalid(`it has over ${MAX_VALUES} values`, 'Keep only the needed roles.');
    const repeated = findRepeatedKey(document);
    if (repeated) {
      throw invalid('a key is repeated', 'Remove one, or put a line of --- between roles.', linesBefore + repeated);
    }
    const fail: Fail = (path, summary, fix) => {
      throw invalid(summary, fix, linesBefore + document.lineOf(path));
    };
    if ((document.value ?? undefined) !== undefined) roles.push(...parseObject(document.value, namespace, fail));
    linesBefore += lineAt(rest, rest.length - document.rest.length) - 1;
    rest = document.rest;
  }
  if (roles.length > 0) return roles;
  throw invalid('it has no Role and no ClusterRole', 'Write one, or record one with "kubecred run --learn FILE".');
}

export async function loadRules(file: string, namespace?: string): Promise<Role[]> {
  const bytes = await readLimited(file, MAX_RULES_BYTES).catch((cause: unknown) => {
    throw new KubecredError('rules-unreadable', `cannot read the rules file: ${fileProblem(cause)}`, {
      origin: { file },
      fix: `Name a YAML or JSON file of Roles and ClusterRoles, of at most ${MAX_RULES_BYTES / MIB} MiB.`,
      details: { file },
      cause,
    });
  });
  return parseRules(decodeText(bytes), file, namespace);
}

import * as v from 'valibot';
import { decodeEditable, isMapping } from '../core/encoding.js';
import { KubecredError, type Origin } from '../core/error.js';
import { usesPowerShell } from '../core/shell-command.js';
import { quote } from '../core/text.js';
import { type ClusterFields, type ContextFields, kubeconfigSchema, NOT_BASE64, type UserFields } from './schema.js';
import type { YamlPath } from './yaml-lines.js';
import { suspectsNear } from './yaml-suspects.js';
import { parseYaml, type YamlDocument } from './yaml.js';

// Even an empty entry is given all of its fields, which the limit on values does not count.
const MAX_ENTRIES = 50_000;

/** A named cluster, user or context. */
export interface Entry<Fields> {
  readonly name: string;
  readonly fields: Fields;
  /** The absolute path of the file that defines it, with symbolic links left as they are. */
  readonly file: string;
  /** Where one of its fields is written, or the entry itself. */
  originOf(...path: YamlPath): Origin;
}

export interface KubeconfigFile {
  readonly file: string;
  readonly document: YamlDocument;
  readonly currentContext: string;
  readonly clusters: ReadonlyMap<string, Entry<ClusterFields>>;
  readonly users: ReadonlyMap<string, Entry<UserFields>>;
  readonly contexts: ReadonlyMap<string, Entry<ContextFields>>;
}

export function decodeKubeconfig(bytes: Buffer, file: string): NonNullable<ReturnType<typeof decodeEditable>> {
  const decoded = decodeEditable(bytes);
  if (decoded) return decoded;
  throw new KubecredError('kubeconfig-encoding', 'the kubeconfig is not UTF-8 text', {
    origin: { file },
    evidence: [bytes.includes(0) ? 'It holds NUL bytes, as UTF-16 or a binary file does' : 'It is in another encoding'],
    fix: 'Save the file as UTF-8.',
  });
}

function tooComplex(reason: string, origin: Origin): KubecredError {
  return new KubecredError('kubeconfig-too-complex', `the kubeconfig is refused: ${reason}`, {
    origin,
    fix: 'Check that this is the file you meant. If it is, split it and list the parts in KUBECONFIG.',
  });
}

export function parseKubeconfigYaml(text: string, file: string): YamlDocument {
  const parsed = parseYaml(text);
  if (!('problem' in parsed)) return parsed;
  const origin = { file, line: parsed.line };
  if (parsed.problem === 'too-complex') throw tooComplex(parsed.reason, origin);
  throw new KubecredError('kubeconfig-syntax', `the kubeconfig has a syntax error: ${parsed.reason}`, {
    origin,
    evidence: suspectsNear(text, parsed.line ?? 1),
    fix: 'Correct that line. Indent with spaces, and quote a value that holds ": " or starts with a symbol.',
  });
}

function kindOf(value: unknown): string {
  if (Array.isArray(value)) return 'a list';
  if (typeof value === 'string') return 'text';
  return typeof value === 'object' ? 'a map' : `a ${typeof value}`;
}

export function pathOfIssue({ path = [] }: { readonly path?: readonly v.IssuePathItem[] }): YamlPath {
  return path.map(({ key }) => (typeof key === 'number' ? key : String(key)));
}

/** Such as `users[0].user.token`. */
export function formatPath(path: YamlPath): string {
  return path
    .map((key) => (typeof key === 'number' ? `[${key}]` : `.${key}`))
    .join('')
    .slice(1);
}

/** The issue's `input` and `received` quote the file, so only its path and our own message are used. */
function typeError(issue: v.BaseIssue<unknown>, document: YamlDocument, file: string): KubecredError {
  const path = pathOfIssue(issue);
  const field = formatPath(path);
  const origin = { file, line: document.lineOf(path) };
  if (issue.message === NOT_BASE64) {
    const encode = usesPowerShell(process)
      ? '[Convert]::ToBase64String([IO.File]::ReadAllBytes((Convert-Path FILE)))'
      : 'base64 < FILE | tr -d "\\n"';
    const isPem = String(issue.input).includes('-----BEGIN');
    return new KubecredError('kubeconfig-bad-base64', `${field} is ${isPem ? 'plain PEM, ' : ''}not base64`, {
      origin,
      details: { field },
      fix: `Write the output of this command there, whole and on one line:\n  ${encode}`,
    });
  }
  const fixes: Readonly<Record<string, string>> = {
    text: 'Put the value in quotes: bare numbers and words such as true, no and off are not text.',
    'true or false': 'Write true or false, without quotes.',
    'a list': 'Start each item with "- ".',
  };
  const summary = `${field} must be ${issue.message}, but is ${kindOf(issue.input)}`;
  return new KubecredError('kubeconfig-wrong-type', summary, {
    origin,
    details: { field },
    fix: fixes[issue.message] ?? 'Write "key: value" lines, indented under it.',
  });
}

function checkKind(document: YamlDocument, file: string): void {
  const refuse = (reason: string, path: YamlPath): KubecredError =>
    new KubecredError('kubeconfig-wrong-kind', `the file is not a kubeconfig: ${reason}`, {
      origin: { file, line: document.lineOf(path) },
      fix: 'Name a kubeconfig: a YAML or JSON file with "apiVersion: v1", "kind: Config" and a list of clusters.',
    });
  const value = document.value ?? {};
  if (!isMapping(value)) throw refuse(`it holds ${kindOf(value)}, not a map`, []);
  for (const [key, expected] of Object.entries({ kind: 'Config', apiVersion: 'v1' })) {
    const found = value[key];
    if (typeof found === 'string' && found !== '' && found !== expected) {
      throw refuse(`its ${key} is ${quote(found)}, not "${expected}"`, [key]);
    }
  }
}

function checkEntryCounts({ value }: YamlDocument, file: string): void {
  for (const key of ['clusters', 'users', 'contexts']) {
    const list = isMapping(value) && value[key];
    if (Array.isArray(list) && list.length > MAX_ENTRIES) {
      throw tooComplex(`it has more than the limit of ${MAX_ENTRIES} ${key}`, { file });
    }
  }
}

function indexEntries<Kind extends 'cluster' | 'user' | 'context', Fields>(
  kind: Kind,
  items: readonly (({ name: string } & Record<Kind, Fields>) | null)[],
  document: YamlDocument,
  file: string,
): Map<string, Entry<Fields>> {
  const entries = new Map<string, Entry<Fields>>();
  items.forEach((item, index) => {
    if (!item) return;
    const originOf = (...path: YamlPath): Origin => ({
      file,
      line: document.lineOf([`${kind}s`, index, ...(path.length > 0 ? [kind, ...path] : ['name'])]),
    });
    const first = entries.get(item.name);
    if (first) {
      throw new KubecredError('kubeconfig-duplicate-name', `duplicate name ${quote(item.name)} among the ${kind}s`, {
        origin: originOf(),
        evidence: [`It is first defined on line ${first.originOf().line}`],
        fix: `Rename or remove one of the two ${kind}s.`,
      });
    }
    entries.set(item.name, { name: item.name, fields: item[kind], file, originOf });
  });
  return entries;
}

/** Checks the types of every entry, used or not, as kubectl does. `file` is only recorded. */
export function parseKubeconfig(text: string, file: string): KubeconfigFile {
  const document = parseKubeconfigYaml(text, file);
  checkKind(document, file);
  checkEntryCounts(document, file);
  const result = v.safeParse(kubeconfigSchema, document.value ?? {}, { abortEarly: true });
  if (!result.success) throw typeError(result.issues[0], document, file);
  const config = result.output;
  return {
    file,
    document,
    currentContext: config['current-context'],
    clusters: indexEntries<'cluster', ClusterFields>('cluster', config.clusters, document, file),
    users: indexEntries<'user', UserFields>('user', config.users, document, file),
    contexts: indexEntries<'context', ContextFields>('context', config.contexts, document, file),
  };
}

export function parseKubeconfigBytes(bytes: Buffer, file: string): KubeconfigFile {
  return parseKubeconfig(decodeKubeconfig(bytes, file).text, file);
}

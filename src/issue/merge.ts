import { isDeepStrictEqual } from 'node:util';
import { KubecredError } from '../core/error.js';
import { quote } from '../core/text.js';
import { type YamlEdit, editYaml, notEditable } from '../kubeconfig/edit.js';
import { type KubeconfigFile, parseKubeconfig } from '../kubeconfig/parse.js';
import { formatLogin, isEarlierRun, type Login } from './login.js';

const KINDS = ['context', 'cluster', 'user'] as const;
type Kind = (typeof KINDS)[number];

export interface MergeOptions {
  readonly file: string;
  readonly force: boolean;
  /** Whether the new context becomes the current one of a file that has no context. */
  readonly select: boolean;
}

function fieldsOf(config: KubeconfigFile, kind: Kind): Map<string, unknown> {
  return new Map([...config[`${kind}s`]].map(([name, { fields }]) => [name, fields]));
}

function listOf({ document }: KubeconfigFile, kind: Kind): object[] | undefined {
  return (document.value as Record<string, object[] | null>)[`${kind}s`] ?? undefined;
}

/** Anchors and merge keys can carry an edit to other entries, so the result is read back before it is trusted. */
function isFaithful(merged: string, before: KubeconfigFile, added: KubeconfigFile): boolean {
  const after = parseKubeconfig(merged, before.file);
  return KINDS.every((kind) =>
    isDeepStrictEqual(fieldsOf(after, kind), new Map([...fieldsOf(before, kind), ...fieldsOf(added, kind)])),
  );
}

/** The kubeconfig's text with the login's three entries. Comments and every other entry stay. */
export function mergeLogin(text: string, login: Login, { file, force, select }: MergeOptions): string {
  const fresh = formatLogin(login);
  const [before, added] = [parseKubeconfig(text, file), parseKubeconfig(fresh, file)];
  if (before.document.value === undefined || before.document.value === null) {
    if (before.document.rest) throw notEditable(file, 'its first YAML document is empty');
    return `${text.replace(/[^\n]$/, '$&\n').replace(/^(?:null|~|---)[ \t\r]*\n/gm, '')}${fresh}`;
  }
  const names = { context: login.name, cluster: login.clusterName ?? login.name, user: login.userName ?? login.name };
  const earlier = isEarlierRun(before, login.name, login) ? before.contexts.get(login.name)?.fields : undefined;
  const changed = KINDS.filter((kind) => {
    const entry = before[`${kind}s`].get(names[kind]);
    if (isDeepStrictEqual(entry?.fields, fieldsOf(added, kind).get(names[kind]))) return false;
    if (!entry || force || (earlier && (kind === 'context' || earlier[kind] === entry.name))) return true;
    throw new KubecredError('entry-exists', `the kubeconfig has another ${kind} named ${quote(entry.name)}`, {
      origin: entry.originOf(),
      fix: 'Choose another name (--context-name for issue, --context for new), or replace that entry with --force.',
    });
  });
  if (changed.length === 0) return text;
  const changes = changed.map((kind): YamlEdit => {
    const [entry = {}] = listOf(added, kind) ?? [];
    return listOf(before, kind)
      ? { path: [`${kind}s`, { name: names[kind] }], set: entry }
      : { path: [`${kind}s`], set: [entry] };
  });
  if (select && before.contexts.size === 0 && !before.currentContext) {
    changes.push({ path: ['current-context'], set: login.name });
  }
  const merged = editYaml(text, file, changes);
  if (isFaithful(merged, before, added)) return merged;
  throw notEditable(file, 'the change would alter other entries, as through a YAML anchor');
}

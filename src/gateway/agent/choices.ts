import { isMapping } from '../../core/encoding.js';
import type { KubeconfigFile } from '../../kubeconfig/parse.js';
import type { ContextSpec } from '../../kubeconfig/write.js';
import { contextBehind } from '../contexts.js';
import type { Difference } from './differences.js';
import { entriesOf, type Fields, listAt, patchEntry } from './entries.js';
import { authorityDigest, parseRecord, RECORD_EXTENSION, type WriteRecord } from './record.js';

/** What the sources would give if nobody had changed the agent's kubeconfig. */
export interface Wanted {
  readonly contexts: readonly ContextSpec[];
  readonly current: string;
}

const MAX_REMEMBERED = 1000;

/** The user's `use-context` and namespaces, and the record that tells them from values that follow the sources. */
function applyChoices(wanted: Wanted, existing: KubeconfigFile | undefined): Wanted & { record: WriteRecord } {
  const before = parseRecord(existing);
  const followed = new Map(before?.namespaces.map(({ context, namespace }) => [context, namespace]));
  const chosen = new Map(before?.remembered.map(({ context, namespace }) => [context, namespace]));
  for (const { name, fields } of existing?.contexts.values() ?? []) {
    // A tool that writes a whole context has chosen nothing by leaving its namespace out.
    const isChoice = fields.namespace !== '' || contextBehind(fields.cluster) === name;
    if (isChoice && fields.namespace !== followed.get(name)) chosen.set(name, fields.namespace);
  }
  const offered = new Set(wanted.contexts.map(({ name }) => name));
  // A chosen context that has gone stays chosen: falling back on another could send the next command to production.
  const current = existing?.currentContext;
  const followsCurrent = !current || current === before?.['current-context'];
  return {
    contexts: wanted.contexts.map((spec) => ({ ...spec, namespace: chosen.get(spec.name) ?? spec.namespace })),
    current: followsCurrent ? wanted.current : current,
    record: {
      version: 1,
      'current-context': followsCurrent ? wanted.current : undefined,
      namespaces: wanted.contexts
        .filter(({ name }) => !chosen.has(name))
        .map(({ name, namespace = '' }) => ({ context: name, namespace })),
      remembered: [...chosen]
        .filter(([context]) => !offered.has(context))
        .slice(-MAX_REMEMBERED)
        .map(([context, namespace]) => ({ context, namespace })),
      offered: wanted.contexts.map(({ name, cluster }) => ({ context: name, server: String(cluster.server) })),
      authority: authorityDigest(wanted.contexts[0]?.cluster['certificate-authority-data']),
    },
  };
}

/**
 * The agent's kubeconfig, with the choices of context and namespace that `existing` has. With `kept`, which is for the
 * user's own shell, it also has those differences and all unknown fields. Without, it has nothing else of `existing`.
 */
export function mergeExport(
  wanted: Wanted,
  existing: KubeconfigFile | undefined,
  kept?: readonly Difference[],
): Fields {
  const { contexts, current, record } = applyChoices(wanted, existing);
  const trusted = kept && existing;
  const document = isMapping(trusted?.document.value) ? trusted.document.value : {};
  const keptContexts = kept?.filter(({ kind }) => kind === 'context') ?? [];
  const replaced = new Set(keptContexts.flatMap(({ name, from }) => [name, from]));

  const entries = (kind: 'cluster' | 'user'): Fields[] => {
    const differences = new Map(kept?.filter((each) => each.kind === kind).map((each) => [each.name, each]));
    const used = new Set(keptContexts.map(({ name }) => trusted?.contexts.get(name)?.fields[kind]));
    const own = contexts.map(({ [`${kind}Name` as const]: name = '', [kind]: fields }) => {
      const edits = differences.get(name)?.edits;
      return { name, [kind]: edits ? patchEntry(fields, edits) : fields };
    });
    const others = [...entriesOf(trusted, kind)].filter(
      ([name]) => contextBehind(name) === undefined && (used.has(name) || differences.has(name)),
    );
    return [...own, ...others.map(([name, fields]) => ({ name, [kind]: fields }))];
  };
  const written = entriesOf(trusted, 'context');
  const own = contexts
    .filter(({ name }) => !replaced.has(name))
    .map(({ name, clusterName, userName, namespace }) => ({
      name,
      context: { ...written.get(name), cluster: clusterName, user: userName, namespace: namespace || undefined },
    }));

  return {
    ...document,
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': current,
    contexts: [
      ...own,
      ...[...written].filter(([name]) => replaced.has(name)).map(([name, context]) => ({ name, context })),
    ],
    clusters: entries('cluster'),
    users: entries('user'),
    extensions: [
      { name: RECORD_EXTENSION, extension: record },
      ...listAt(document, 'extensions').filter(({ name }) => name !== RECORD_EXTENSION),
    ],
  };
}

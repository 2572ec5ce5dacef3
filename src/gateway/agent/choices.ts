import * as v from 'valibot';
import { isMapping } from '../../core/encoding.js';
import type { KubeconfigFile } from '../../kubeconfig/parse.js';
import { type ContextSpec, formatYaml } from '../../kubeconfig/write.js';
import { ENTRY_PREFIX } from '../contexts.js';

// Records the values that were copied from the sources. One that differs, or has no record, is the user's own choice.
const EXTENSION = 'kubecred/followed';

const followedSchema = v.object({
  version: v.literal(1),
  'current-context': v.optional(v.string()),
  namespaces: v.nullish(v.array(v.object({ context: v.string(), namespace: v.string() })), []),
});

type Item = Record<string, unknown>;

function itemsOf(document: Item, key: string): Item[] {
  const list = document[key];
  return Array.isArray(list) ? list.filter(isMapping) : [];
}

function isOurs(name: unknown): boolean {
  return typeof name === 'string' && name.startsWith(ENTRY_PREFIX);
}

/** The contexts that another tool has added, and that do not go through the agent. */
export function foreignContexts({ contexts }: KubeconfigFile): string[] {
  return [...contexts.values()].filter(({ fields }) => !isOurs(fields.cluster)).map(({ name }) => name);
}

/**
 * The text of an agent's kubeconfig, laid over the one that is there. The user's `use-context` and namespaces stay. So
 * does whatever else was added: cloud CLIs write new clusters to the first file of KUBECONFIG, and that is this one.
 */
export function mergeExport(
  wanted: readonly ContextSpec[],
  sourceCurrent: string,
  existing: KubeconfigFile | undefined,
): string {
  const value = existing?.document.value;
  const document = isMapping(value) ? value : {};
  const record = itemsOf(document, 'extensions').find(({ name }) => name === EXTENSION)?.extension;
  const followed = v.is(followedSchema, record) ? v.parse(followedSchema, record) : undefined;
  const followedNamespaces = new Map(followed?.namespaces.map(({ context, namespace }) => [context, namespace]));
  const rawContexts = new Map(itemsOf(document, 'contexts').map((item) => [item.name, item]));
  const offered = new Set(wanted.map(({ clusterName }) => clusterName));

  // Those that the user renamed or copied go when their cluster does.
  const kept = [...(existing?.contexts.values() ?? [])].filter(({ name, fields: { cluster } }) =>
    isOurs(cluster) ? offered.has(cluster) && cluster !== ENTRY_PREFIX + name : true,
  );
  const taken = new Set(kept.map(({ name }) => name));
  const own = wanted
    .filter(({ name }) => !taken.has(name))
    .map((spec) => {
      const present = existing?.contexts.get(spec.name)?.fields.namespace;
      const follows = present === undefined || present === followedNamespaces.get(spec.name);
      return { ...spec, follows, namespace: (follows ? spec.namespace : present) ?? '' };
    });
  // A chosen context that has gone stays chosen: falling back on another could send the next command to production.
  const chosen = existing?.currentContext;
  const followsCurrent = !chosen || chosen === followed?.['current-context'];
  const others = (key: string): Item[] => itemsOf(document, key).filter(({ name }) => !isOurs(name));
  const extension = {
    version: 1,
    'current-context': followsCurrent ? sourceCurrent : undefined,
    namespaces: own.filter(({ follows }) => follows).map(({ name, namespace }) => ({ context: name, namespace })),
  };

  return formatYaml({
    ...document,
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': followsCurrent ? sourceCurrent : chosen,
    contexts: [
      ...own.map(({ name, clusterName, userName, namespace }) => {
        const before = rawContexts.get(name)?.context;
        const fields = { cluster: clusterName, user: userName, namespace: namespace || undefined };
        return { name, context: { ...(isMapping(before) && before), ...fields } };
      }),
      ...kept.flatMap(({ name }) => rawContexts.get(name) ?? []),
    ],
    clusters: [...wanted.map(({ clusterName, cluster }) => ({ name: clusterName, cluster })), ...others('clusters')],
    users: [...wanted.map(({ userName, user }) => ({ name: userName, user })), ...others('users')],
    extensions: [
      { name: EXTENSION, extension },
      ...itemsOf(document, 'extensions').filter(({ name }) => name !== EXTENSION),
    ],
  });
}

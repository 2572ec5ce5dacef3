import { dump, DUMP_SCHEMA, SCALAR_STYLE, DEFAULT_SCALAR_STYLE_RULES, type ScalarStyleRule } from 'js-yaml';

/** A cluster, a user and the context that joins them, all under one name unless the others are given. */
export interface ContextSpec {
  readonly name: string;
  readonly clusterName?: string;
  readonly userName?: string;
  readonly namespace?: string;
  /** The context's. */
  readonly extensions?: readonly unknown[];
  /** Fields as a kubeconfig spells them. Those that are `undefined` are left out. */
  readonly cluster: Readonly<Record<string, unknown>>;
  readonly user: Readonly<Record<string, unknown>>;
}

// Readers disagree on which bare words are numbers, so only text that starts with a letter or a slash goes bare.
const quoteUnlessWord: ScalarStyleRule = (layout) => {
  const { tag, value } = layout.node;
  if (tag.endsWith(':str') && !/^[A-Za-z/][\w./:@+=-]*$/.test(value)) layout.style = SCALAR_STYLE.DOUBLE_QUOTED;
};

/** YAML in kubectl's layout, in which any string stays the same string for every reader. */
export function formatYaml(value: unknown): string {
  return dump(value, {
    schema: DUMP_SCHEMA,
    seqNoIndent: true,
    lineWidth: -1,
    noRefs: true,
    skipInvalid: true,
    quoteStyle: 'double',
    scalarStyleRules: [quoteUnlessWord, ...Object.values(DEFAULT_SCALAR_STYLE_RULES)],
  });
}

export function formatKubeconfig(contexts: readonly ContextSpec[], currentContext = contexts[0]?.name): string {
  const named = contexts.map((spec) => ({
    ...spec,
    clusterName: spec.clusterName ?? spec.name,
    userName: spec.userName ?? spec.name,
  }));
  return formatYaml({
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': currentContext,
    contexts: named.map(({ name, clusterName, userName, namespace, extensions }) => ({
      name,
      context: { cluster: clusterName, user: userName, namespace, extensions },
    })),
    clusters: named.map(({ clusterName, cluster }) => ({ name: clusterName, cluster })),
    users: named.map(({ userName, user }) => ({ name: userName, user })),
  });
}

/** The value of a `*-data` field or of a Secret's key. */
export function toBase64(text: string): string {
  return Buffer.from(text).toString('base64');
}

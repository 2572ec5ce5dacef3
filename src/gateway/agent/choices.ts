// Of an app's or a limited shell's kubeconfig, the agent keeps only the choice of context and namespaces.
import * as v from 'valibot';
import type { KubeconfigFile } from '../../kubeconfig/parse.js';
import { listAt } from './entries.js';

/** The current context, and the namespace of each context. */
export interface Position {
  readonly current: string;
  readonly namespaces: ReadonlyMap<string, string>;
}

/** In such a file the agent records the sources' position. A value that differs from the record was chosen. */
export const RECORD_EXTENSION = 'kubecred/followed';

const MAX_REMEMBERED = 1000;
// Version 1 has the key `namespace`, which a prompt's `kubectl config view --minify -o jsonpath={..namespace}` finds too.
const firstPair = v.pipe(
  v.object({ context: v.string(), namespace: v.string() }),
  v.transform(({ context, namespace }) => ({ context, value: namespace })),
);
const namespaces = v.nullish(v.array(v.union([v.object({ context: v.string(), value: v.string() }), firstPair])), []);

const recordSchema = v.object({
  version: v.picklist([1, 2]),
  /** This and `namespaces` leave out what an app has chosen. */
  'current-context': v.optional(v.string()),
  namespaces,
  /** The chosen namespaces of contexts that are absent at present. */
  remembered: namespaces,
  /** As in a baseline. Only the shells' kubeconfig of kubecred 0.2 has these. */
  offered: v.nullish(v.array(v.object({ context: v.string(), server: v.string() }))),
  authority: v.optional(v.string()),
});

export type ChoiceRecord = v.InferOutput<typeof recordSchema>;

export function parseChoiceRecord(file: KubeconfigFile | undefined): ChoiceRecord | undefined {
  const item = listAt(file?.document.value, 'extensions').find(({ name }) => name === RECORD_EXTENSION);
  const parsed = v.safeParse(recordSchema, item?.extension);
  return parsed.success ? parsed.output : undefined;
}

export function positionOf({
  currentContext,
  contexts,
}: Pick<KubeconfigFile, 'currentContext' | 'contexts'>): Position {
  return {
    current: currentContext,
    namespaces: new Map([...contexts].map(([name, { fields }]) => [name, fields.namespace])),
  };
}

/** What one of the agent's kubeconfigs says of where its holder is. */
export interface Choices {
  readonly position: Position;
  readonly record?: ChoiceRecord;
}

export function choicesIn(file: KubeconfigFile): Choices {
  return { position: positionOf(file), record: parseChoiceRecord(file) };
}

/** The contexts for which a command that started from `before` is not where it would be from `after`. */
export function movedContexts(before: Position, after: Position): Set<string> {
  const moved = [...before.namespaces].filter(
    ([name, namespace]) => (after.namespaces.get(name) ?? namespace) !== namespace,
  );
  return new Set([...moved.map(([name]) => name), ...(before.current === after.current ? [] : [before.current])]);
}

interface Following {
  /** An app keeps a choice for good. A shell keeps it until the source changes the same value, as plain kubectl would. */
  readonly isApp: boolean;
  readonly isSourceLater: boolean;
}

export function keepChoices(
  source: Position,
  { position: found, record: before }: Partial<Choices>,
  { isApp, isSourceLater }: Following,
): Choices {
  const isChosen = (value: string, followed: string | undefined, now: string | undefined): boolean =>
    value !== followed && (isApp || !isSourceLater || followed === undefined || followed === (now ?? followed));
  const followed = new Map(before?.namespaces.map(({ context, value }) => [context, value]));
  const chosen = new Map(before?.remembered.map(({ context, value }) => [context, value]));
  for (const [name, namespace] of found?.namespaces ?? []) {
    if (isChosen(namespace, followed.get(name), source.namespaces.get(name))) chosen.set(name, namespace);
  }
  // A chosen context that has gone stays chosen: falling back on another could send the next command to production.
  const current =
    found?.current && isChosen(found.current, before?.['current-context'], source.current) && found.current;
  const listed = (pairs: readonly [string, string][]): ChoiceRecord['namespaces'] =>
    pairs.map(([context, value]) => ({ context, value }));
  return {
    position: {
      current: current || source.current,
      namespaces: new Map([...source.namespaces].map(([name, namespace]) => [name, chosen.get(name) ?? namespace])),
    },
    record: {
      version: 2,
      'current-context': current && isApp ? undefined : source.current,
      namespaces: listed([...source.namespaces].filter(([name]) => !(isApp && chosen.has(name)))),
      remembered: listed([...chosen].filter(([name]) => !source.namespaces.has(name)).slice(-MAX_REMEMBERED)),
    },
  };
}

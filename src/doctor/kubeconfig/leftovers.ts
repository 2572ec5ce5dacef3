import { isFile } from '../../core/files.js';
import { listNames, quote } from '../../core/text.js';
import type { Kubeconfig } from '../../kubeconfig/load.js';
import { isDerived } from '../../kubeconfig/marker.js';
import type { Entry } from '../../kubeconfig/parse.js';
import type { CheckState } from '../check.js';
import { nearestName } from '../../core/nearest.js';
import { editRepair } from '../repair/change.js';
import { type Result, warning } from '../result.js';
import { examineKeys } from './entries.js';

const KINDS = ['cluster', 'user'] as const;
// Each dangling name is compared with every unused one.
const MOST_COMPARED = 200;

/** One finding and one repair for each file. */
function removals(
  kind: 'context' | 'cluster' | 'user',
  entries: readonly Entry<unknown>[],
  describe: (names: string) => Result,
): Result[] {
  return [...new Set(entries.map(({ file }) => file))].map((file) => {
    const own = entries.filter((entry) => entry.file === file);
    const names = `the ${kind}${own.length > 1 ? 's' : ''} ${listNames(own.map(({ name }) => name))}`;
    const changes = own.map(({ name }) => ({ path: [`${kind}s`, { name }], remove: true as const }));
    return { ...describe(names), origin: own[0]?.originOf(), repair: editRepair(file, `remove ${names}`, changes) };
  });
}

/** An entry only seems unused or dangling while a file is absent, or a part of one is not read. */
function isComplete(config: Kubeconfig, results: readonly Result[]): boolean {
  const hasProblem = results.some(({ status, code }) => status === 'fail' || code === 'kubeconfig-concatenated');
  const isWhole = config.files.length === config.location.paths.length && config.contexts.size > 0;
  return isWhole && !hasProblem && examineKeys(config, undefined).length === 0;
}

/**
 * Entries that lead nowhere, or that nothing leads to. They stop nothing, so they are reported only with --all or
 * --fix. This looks at names alone: a context is never removed because its cluster does not answer.
 */
export function checkLeftovers(state: CheckState<'config'>): Result[] {
  const results = findLeftovers(state);
  // An entry that no context here names can still be in use: through --user, or from another file.
  return state.pruning ? results : results.map((result) => ({ ...result, repair: undefined }));
}

function findLeftovers({ config, options, repairing, results }: CheckState<'config'>): Result[] {
  if (!(repairing || options.all) || !isComplete(config, results)) return [];
  // A gateway writes its own kubeconfig, and its source is examined separately.
  if ([...config.clusters.values()].some(isDerived)) return [];
  const contexts = [...config.contexts.values()];
  // One that an earlier file hides by its name still works when its own file is used alone.
  const shadowed = config.files
    .flatMap((file) => [...file.contexts.values()])
    .filter(({ name, file }) => config.contexts.get(name)?.file !== file);
  const unusedBy = (users: typeof contexts, kind: (typeof KINDS)[number]): Entry<unknown>[] => {
    const named = new Set([options[kind], ...[...users, ...shadowed].map(({ fields }) => fields[kind])]);
    return [...config[`${kind}s`].values()].filter(({ name }) => !named.has(name));
  };
  const spare = { cluster: unusedBy(contexts, 'cluster'), user: unusedBy(contexts, 'user') };
  const missing = contexts.flatMap((context) =>
    KINDS.flatMap((kind) => {
      const name = context.fields[kind];
      if (!name || config[`${kind}s`].has(name)) return [];
      const candidates = spare[kind].slice(0, MOST_COMPARED).map((entry) => entry.name);
      return { context, kind, name, meant: nearestName(name, candidates) };
    }),
  );
  // The context in use and a typing error are there to be corrected, together with whatever they might mean.
  const toCorrect = missing.filter(
    ({ context, meant }) => meant || [config.currentContext, options.context].includes(context.name),
  );
  const dangling = new Set(missing.map(({ context }) => context));
  for (const { context } of toCorrect) dangling.delete(context);
  const kept = contexts.filter((context) => !dangling.has(context));
  const how = config.files.some(({ file }) => isFile(file)) ? ' with --fix --prune' : '';
  const fix = `If no flag and no other kubeconfig file names them, remove them${how}.`;
  const evidence = missing
    .filter(({ context }) => dangling.has(context))
    .slice(0, 8)
    .map(
      ({ context, kind, name }) =>
        `The context ${quote(context.name)} names the ${kind} ${quote(name)}, which does not exist`,
    );
  const mightBeMeant = (kind: (typeof KINDS)[number]): boolean =>
    toCorrect.some((one) => one.kind === kind) || kept.some(({ fields }) => !fields[kind]);
  return [
    ...removals('context', [...dangling], (names) =>
      warning('kubeconfig-dangling-context', `${names} cannot be used`, { evidence, fix }),
    ),
    ...KINDS.flatMap((kind) =>
      mightBeMeant(kind)
        ? []
        : removals(kind, unusedBy(kept, kind), (names) =>
            warning('kubeconfig-unused-entry', `no usable context names ${names}`, { fix }),
          ),
    ),
  ];
}

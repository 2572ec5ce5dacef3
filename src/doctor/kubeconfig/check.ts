import { amend, KubecredError } from '../../core/error.js';
import { commandFor } from '../../core/shell-command.js';
import { quote } from '../../core/text.js';
import { resolveMethod } from '../../credentials/methods.js';
import type { Kubeconfig } from '../../kubeconfig/load.js';
import { resolveTarget } from '../../kubeconfig/resolve.js';
import { emptyUser } from '../../kubeconfig/schema.js';
import { type Selection, selectEntries } from '../../kubeconfig/select.js';
import type { Target } from '../../kubeconfig/target.js';
import { attempt, fail, failure, hasFailed, hopOf, pass, type Result } from '../result.js';
import { MOST_ENTRIES } from '../evidence/certificates.js';
import { isEditable, kubectlConfig } from '../evidence/commands.js';
import { nearestName } from '../../core/nearest.js';
import type { CheckState, Run } from '../check.js';
import { passesCredential } from '../options.js';
import { examineEntries, examineKeys, examineRedaction } from './entries.js';

/** A file with no context can still have the one cluster and the one user that a context needs. */
function explainNoContext(error: KubecredError, state: CheckState<'config'>): KubecredError {
  const { clusters, users, currentContext } = state.config;
  const [[cluster], [user]] = [clusters.values(), users.values()];
  if (!cluster || !user || clusters.size > 1 || users.size > 1 || !isEditable(state)) {
    return amend(error, {
      fix: "The kubeconfig defines no context. Get it again from your cluster's provider, or make one with kubecred new.",
    });
  }
  const name = state.options.context || currentContext || cluster.name;
  const commands = [
    kubectlConfig(state, cluster.file, 'set-context', name, `--cluster=${cluster.name}`, `--user=${user.name}`),
    kubectlConfig(state, cluster.file, 'use-context', name),
  ];
  return amend(error, { fix: `Join its cluster and its user in a context:\n${commands.join('\n')}` });
}

/** Why a context names no server or no user. Nothing is sent, since it may be another cluster's. */
function findFault({ config, host }: CheckState<'config'>, context: string): KubecredError | undefined {
  try {
    resolveTarget(config, { context }, host);
    return undefined;
  } catch (error) {
    if (!(error instanceof KubecredError)) throw error;
    return hopOf(error, 'kubeconfig') === 'kubeconfig' ? error : undefined;
  }
}

function explainName(error: KubecredError, state: CheckState<'config'>): KubecredError {
  const { config, options } = state;
  const kind = (['context', 'cluster', 'user'] as const).find((name) => error.code === `${name}-not-found`);
  if (!kind && error.code !== 'no-current-context') return error;
  const isAboutContext = !kind || kind === 'context';
  const context = options.context || config.currentContext;
  const names = [...config[`${kind ?? 'context'}s`].keys()];
  if (names.length === 0) {
    if (isAboutContext) return explainNoContext(error, state);
    const lacking = kind === 'user' ? 'credential' : 'cluster';
    return amend(error, {
      fix: `The kubeconfig holds no ${lacking} at all. Export it again with one, or add the file that defines it to KUBECONFIG.`,
    });
  }
  const wanted = kind && (options[kind] || (kind === 'context' ? context : config.contexts.get(context)?.fields[kind]));
  const faultOf = (name: string): KubecredError | undefined => (isAboutContext ? findFault(state, name) : undefined);
  const usable = names.slice(0, MOST_ENTRIES).filter((name) => !faultOf(name));
  if (usable.length === 0) {
    return amend(error, {
      evidence: names
        .slice(0, 5)
        .map((name) => `The context ${quote(name)} cannot be used either: ${faultOf(name)?.message}`),
      fix: 'No context here would work. Get the kubeconfig again from where it came, or add the file with the missing entries to KUBECONFIG.',
    });
  }
  const nearest = wanted ? nearestName(wanted, usable) : undefined;
  const meant = nearest ?? (usable.length === 1 ? usable[0] : undefined);
  if (!meant) return error;
  const command = isAboutContext ? ['use-context', meant] : ['set-context', context, `--${kind}=${meant}`];
  return amend(error, {
    evidence: nearest ? [`The nearest name is ${quote(nearest)}`] : [],
    fix:
      (kind && options[kind]) || !isEditable(state)
        ? `If you mean ${quote(meant)}, pass:\n  ${commandFor(state.host, `--${kind ?? 'context'}`, meant)}`
        : `If you mean ${quote(meant)}:\n${kubectlConfig(state, config.contexts.get(context)?.file, ...command)}`,
  });
}

function explainUnresolved(error: KubecredError, state: CheckState<'config'>): Result {
  const { config } = state;
  const [first] = config.files;
  if (!first || config.files.some(({ document }) => document.value)) return fail(explainName(error, state));
  return failure('kubeconfig-empty', 'the kubeconfig is empty', {
    origin: { file: first.file },
    evidence: ['Common causes are a failed command, an unset CI secret, and a > onto the file that is being read'],
    fix: "Write it again, from your cluster's provider or from a backup.",
  });
}

function describe({ context, cluster, user, namespace }: Target, { files }: Kubeconfig, selection: Selection): Result {
  const sources = new Set([selection.context, selection.cluster, selection.user].flatMap((entry) => entry?.file ?? []));
  const names = Object.entries({ context, cluster, user, namespace }).filter(([, name]) => name);
  return pass([...sources].join(', ') || "none is needed: the options or the pod's service account name the cluster", [
    `Using ${names.map(([kind, name]) => `the ${kind} ${quote(name)}`).join(', ')}`,
    ...files.map(({ file }) => `Read ${file}`),
  ]);
}

/** A login that cannot be resolved does not keep the network and TLS from being examined. */
function resolveWithoutUser({ options, host }: Run, config: Kubeconfig, { user }: Selection): Target {
  const users = new Map(user && [[user.name, { ...user, fields: emptyUser() }]]);
  return resolveTarget(
    { ...config, users },
    { ...options, clientCertificate: undefined, credentials: undefined },
    host,
  );
}

/** Chooses the context, its cluster and its user. Learns `selection`, `target`, `method` and `userError`. */
export async function checkSelection(state: CheckState<'config'>): Promise<Result[]> {
  const { config, options, host } = state;
  const selection = await attempt(() => selectEntries(config, options));
  if (selection instanceof KubecredError) {
    return [...examineKeys(config, undefined), explainUnresolved(selection, state)];
  }
  state.selection = selection;
  const results = examineEntries(config, selection, host);
  const isOverridden = passesCredential(options) || options.certificateAuthority || options.certificateAuthorityData;
  const redaction = isOverridden ? [] : examineRedaction(selection);
  if (redaction.length > 0) return [...results, ...redaction];

  const resolved = await attempt(() => resolveTarget(config, options, host));
  if (resolved instanceof KubecredError && hopOf(resolved, 'kubeconfig') === 'credential') state.userError = resolved;
  const target = state.userError ? await attempt(() => resolveWithoutUser(state, config, selection)) : resolved;
  if (target instanceof KubecredError) return [...results, explainUnresolved(target, state)];
  state.target = target;
  state.method = resolveMethod(target, host, options);
  return hasFailed([...state.results, ...results]) ? results : [...results, describe(target, config, selection)];
}

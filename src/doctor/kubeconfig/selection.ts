import { amend, KubecredError } from '../../core/error.js';
import { quote, shellCommand } from '../../core/text.js';
import type { Kubeconfig } from '../../kubeconfig/load.js';
import { resolveTarget } from '../../kubeconfig/resolve.js';
import { emptyUser } from '../../kubeconfig/schema.js';
import { type Selection, selectEntries } from '../../kubeconfig/select.js';
import type { Target, TargetOptions } from '../../kubeconfig/target.js';
import { type Claim, fail, pass } from '../finding.js';
import type { Ledger } from '../ledger.js';
import { nearestName } from '../nearest.js';
import { attempt, failure, hopOf } from '../observation.js';
import type { Run } from '../visit.js';
import { examineEntries, examineKeys, examineRedaction } from './entries.js';

export interface Chosen {
  readonly selection: Selection;
  /** With a `userError`, it has the cluster and no login. */
  readonly target: Target;
  readonly userError?: KubecredError;
}

/** A kubectl command that changes the same kubeconfig that doctor read. */
export function kubectlConfig({ kubeconfig }: TargetOptions, ...words: readonly string[]): string {
  return `  ${shellCommand('kubectl', ...(kubeconfig ? ['--kubeconfig', kubeconfig] : []), 'config', ...words)}`;
}

function explainName(error: KubecredError, config: Kubeconfig, options: TargetOptions): KubecredError {
  const kind = (['context', 'cluster', 'user'] as const).find((name) => error.code === `${name}-not-found`);
  const context = options.context || config.currentContext;
  const names = [...config[`${kind ?? 'context'}s`].keys()];
  const wanted = kind && (options[kind] || (kind === 'context' ? context : config.contexts.get(context)?.fields[kind]));
  const nearest = wanted ? nearestName(wanted, names) : undefined;
  const meant = nearest ?? (names.length === 1 ? names[0] : undefined);
  if (!meant || !(kind || error.code === 'no-current-context')) return error;
  const command = !kind || kind === 'context' ? ['use-context', meant] : ['set-context', context, `--${kind}=${meant}`];
  return amend(error, {
    evidence: nearest ? [`The nearest name is ${quote(nearest)}`] : [],
    fix:
      kind && options[kind]
        ? `If you mean ${quote(meant)}, pass:\n  ${shellCommand(`--${kind}`, meant)}`
        : `If you mean ${quote(meant)}:\n${kubectlConfig(options, ...command)}`,
  });
}

function explainUnresolved(error: KubecredError, config: Kubeconfig, options: TargetOptions): Claim {
  const [first] = config.files;
  if (!first || config.files.some(({ document }) => document.value)) return fail(explainName(error, config, options));
  return failure('kubeconfig-empty', 'the kubeconfig is empty', {
    origin: { file: first.file },
    evidence: ['A failed command leaves it so, as do an unset CI secret and a > onto the file that is being read'],
    fix: "Write it again, from your cluster's provider or from a backup.",
  });
}

function describe({ context, cluster, user, namespace }: Target, { files }: Kubeconfig, selection: Selection): Claim {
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
  return resolveTarget({ ...config, users }, { ...options, clientCertificate: undefined }, host);
}

export async function examineSelection(run: Run, config: Kubeconfig, ledger: Ledger): Promise<Chosen | undefined> {
  const { options, host } = run;
  const refuse = (...claims: readonly Claim[]): undefined => {
    ledger.add('kubeconfig', ...claims);
    return undefined;
  };
  const selection = await attempt(() => selectEntries(config, options));
  if (selection instanceof KubecredError) {
    return refuse(...examineKeys(config, undefined), explainUnresolved(selection, config, options));
  }
  const { token, password } = selection.user?.fields ?? {};
  ledger.hide(token, password);
  ledger.add('kubeconfig', ...examineEntries(config, selection, host));
  const isOverridden = options.tokenFile || options.clientCertificate || options.certificateAuthority;
  const redaction = isOverridden ? [] : examineRedaction(selection);
  if (redaction.length > 0) return refuse(...redaction);

  const resolved = await attempt(() => resolveTarget(config, options, host));
  const userError =
    resolved instanceof KubecredError && hopOf(resolved, 'kubeconfig') === 'credential' ? resolved : undefined;
  const target = userError ? await attempt(() => resolveWithoutUser(run, config, selection)) : resolved;
  if (target instanceof KubecredError) return refuse(explainUnresolved(target, config, options));
  if (!ledger.has('kubeconfig', 'fail')) ledger.add('kubeconfig', describe(target, config, selection));
  return { selection, target, userError };
}

import { amend, formatOrigin, KubecredError } from '../../core/error.js';
import { quote } from '../../core/text.js';
import type { Credential } from '../../credentials/credential.js';
import { locatePlugin } from '../../credentials/exec/launch.js';
import { checkPluginPolicy } from '../../credentials/exec/policy.js';
import type { ExecSpec } from '../../kubeconfig/target.js';
import { fail, skip, warn } from '../finding.js';
import { OR_FIX } from '../kubeconfig/unwrap.js';
import { attempt, type Observation } from '../observation.js';
import { editRepair, userPath } from '../repair/change.js';
import type { Visit } from '../visit.js';
import { explainPluginError, missingDependency } from './failed-plugin.js';
import { logIn } from './login.js';
import { examineConfinedClients } from './missing-plugin.js';
import { type Rewrite, V1BETA1 } from './stanza.js';

export interface Obtained {
  readonly credential?: Credential;
  readonly observations: readonly Observation[];
}

/** Any argument may be a secret, so only flags and the words of a subcommand are shown. */
function outline({ args }: ExecSpec): string {
  const words = args.map((arg) => arg.reveal());
  const shown = words.map((word, index) => {
    if (/^--?[a-z][a-z_-]*(?:=|$)/.test(word)) return word.replace(/=.*/s, '=[hidden]');
    const isSubcommand = words.slice(0, index + 1).every((earlier) => /^[a-z]{2,12}(?:-[a-z]{2,12})?$/.test(earlier));
    return isSubcommand ? word : '[hidden]';
  });
  return shown.join(' ');
}

async function examineWithoutRunning(spec: ExecSpec, visit: Visit): Promise<Observation[]> {
  const { host } = visit;
  const file = await attempt(() => checkPluginPolicy(spec.command, host).then(() => locatePlugin(spec, host)));
  if (file instanceof KubecredError) return [explainPluginError(file, spec, visit)];
  const dependency = missingDependency(spec, host);
  return [
    ...(dependency ? [warn(dependency)] : []),
    skip(`the exec plugin ${quote(spec.command)} is not run offline`, [
      `Using this kubeconfig runs, with your rights: ${file} ${outline(spec)}`.trimEnd(),
      ...(spec.env.length > 0 ? [`It sets ${spec.env.map(({ name }) => name).join(', ')}`] : []),
      ...(spec.origin ? [`Read it in full at ${formatOrigin(spec.origin)}`] : []),
    ]),
  ];
}

export async function examinePlugin(spec: ExecSpec, visit: Visit): Promise<Obtained> {
  if (visit.options.offline) return { observations: await examineWithoutRunning(spec, visit) };
  const result = await logIn(spec, visit);
  if (!(result instanceof KubecredError))
    return { credential: result, observations: examineConfinedClients(spec, visit.host) };
  const observation = explainPluginError(result, spec, visit);
  const { user } = visit.selection;
  const version = observation.code === 'exec-version-mismatch' && result.details.apiVersion;
  if (!user || !version || !(version === V1BETA1 || version.endsWith('/v1'))) return { observations: [observation] };
  const changes = [{ path: userPath(user.name, 'exec', 'apiVersion'), set: version }];
  const mode =
    user.fields.exec?.interactiveMode || version === V1BETA1
      ? []
      : [{ path: userPath(user.name, 'exec', 'interactiveMode'), set: 'IfAvailable' }];
  return {
    observations: [
      { ...observation, repair: editRepair(user.file, `write apiVersion: ${version}`, [...changes, ...mode]) },
    ],
  };
}

/** The repair is offered only once the plugin has been seen to answer in the new form. */
export async function examineRewrite(
  { error, spec, summary, changes, isNewPlugin }: Rewrite,
  visit: Visit,
): Promise<Obtained> {
  const { user } = visit.selection;
  if (!user || (isNewPlugin && !visit.repairing)) return { observations: [fail(error)] };
  const { credential, observations } = await examinePlugin(spec, visit);
  // A repair of the plugin's path has no place to go while the file names no plugin.
  const others = observations.map((observation) => (isNewPlugin ? { ...observation, repair: undefined } : observation));
  if (!credential) return { observations: [fail(error), ...others] };
  const evidence = [`Asked for ${spec.apiVersion}, the exec plugin ${quote(spec.command)} gave a credential`];
  const claim = fail(amend(error, { evidence, ...(!isNewPlugin && { fix: `${error.fix}\n${OR_FIX}` }) }));
  return { credential, observations: [{ ...claim, repair: editRepair(user.file, summary, changes) }, ...others] };
}

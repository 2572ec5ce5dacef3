import { amend, formatOrigin, KubecredError } from '../../core/error.js';
import { quote } from '../../core/text.js';
import { locatePlugin } from '../../credentials/exec/launch.js';
import { checkPluginPolicy } from '../../credentials/exec/policy.js';
import type { ExecSpec } from '../../kubeconfig/target.js';
import { attempt, fail, type Result, skip, warn } from '../result.js';
import { OR_FIX } from '../kubeconfig/unwrap.js';
import { editRepair, userPath } from '../repair/change.js';
import type { CheckState } from '../check.js';
import { explainPluginError, missingDependency } from './failed-plugin.js';
import { logIn } from './login.js';
import { examineConfinedClients } from './missing-plugin.js';
import { type Rewrite, V1BETA1 } from './stanza.js';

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

async function examineWithoutRunning(spec: ExecSpec, state: CheckState): Promise<Result[]> {
  const { host } = state;
  const file = await attempt(() => checkPluginPolicy(spec.command, host).then(() => locatePlugin(spec, host)));
  if (file instanceof KubecredError) return [explainPluginError(file, spec, state)];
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

/** Learns `credential`. */
export async function examinePlugin(spec: ExecSpec, state: CheckState): Promise<Result[]> {
  if (state.options.offline) return examineWithoutRunning(spec, state);
  const login = await logIn(spec, state);
  if (!(login instanceof KubecredError)) {
    state.credential = login;
    return examineConfinedClients(spec, state.host);
  }
  const result = explainPluginError(login, spec, state);
  const { user } = state.selection;
  const version = result.code === 'exec-version-mismatch' && login.details.apiVersion;
  if (!user || !version || !(version === V1BETA1 || version.endsWith('/v1'))) return [result];
  const changes = [{ path: userPath(user.name, 'exec', 'apiVersion'), set: version }];
  if (!user.fields.exec?.interactiveMode && version !== V1BETA1) {
    changes.push({ path: userPath(user.name, 'exec', 'interactiveMode'), set: 'IfAvailable' });
  }
  return [{ ...result, repair: editRepair(user.file, `write apiVersion: ${version}`, changes) }];
}

/** The repair is offered only once the plugin has been seen to answer in the new form. */
export async function examineRewrite(rewrite: Rewrite, state: CheckState): Promise<Result[]> {
  const { error, spec, summary, changes, isNewPlugin } = rewrite;
  const { user } = state.selection;
  if (!user || (isNewPlugin && !state.repairing)) return [fail(error)];
  const results = await examinePlugin(spec, state);
  // The plugin's path cannot be repaired while the file names no plugin.
  const others = results.map((result) => (isNewPlugin ? { ...result, repair: undefined } : result));
  if (!state.credential) return [fail(error), ...others];
  const evidence = [`Asked for ${spec.apiVersion}, the exec plugin ${quote(spec.command)} gave a credential`];
  const result = fail(amend(error, { evidence, ...(!isNewPlugin && { fix: `${error.fix}\n${OR_FIX}` }) }));
  return [{ ...result, repair: editRepair(user.file, summary, changes) }, ...others];
}

import { amend, KubecredError } from '../../core/error.js';
import { isFile } from '../../core/files.js';
import { quote } from '../../core/text.js';
import { checkPluginPolicy, locatePlugin } from '../../credentials/plugins.js';
import type { ExecSpec } from '../../kubeconfig/target.js';
import { attempt, fail, type Result, skip, warn } from '../result.js';
import { editRepair, userPath } from '../repair/change.js';
import type { CheckState } from '../check.js';
import { explainPluginError, missingDependency } from './explain.js';
import { runPluginOnce } from './login.js';
import { examineConfinedClients } from './missing-plugin.js';
import { outlinePlugin } from './outline.js';
import { type Rewrite, V1BETA1 } from './stanza.js';

async function examineWithoutRunning(spec: ExecSpec, state: CheckState): Promise<Result[]> {
  const { host } = state;
  const file = await attempt(() => checkPluginPolicy(spec.command, host).then(() => locatePlugin(spec, host)));
  const isMissing = file instanceof KubecredError;
  const outline = outlinePlugin(spec, isMissing ? spec.command : file);
  if (isMissing)
    return [await explainPluginError(amend(file, { evidence: /\s/.test(spec.command) ? [] : outline }), spec, state)];
  const dependency = missingDependency(spec, host);
  return [
    ...(dependency ? [warn(dependency)] : []),
    skip(`the exec plugin ${quote(spec.command)} is not run offline`, outline),
  ];
}

/** Learns `credential`. */
export async function examinePlugin(spec: ExecSpec, state: CheckState): Promise<Result[]> {
  if (state.options.offline) return examineWithoutRunning(spec, state);
  const login = await runPluginOnce(spec, state);
  if (!(login instanceof KubecredError)) {
    state.credential = login;
    return examineConfinedClients(spec, state.host);
  }
  const result = await explainPluginError(login, spec, state);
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
  if (!user) return [fail(error)];
  const offer = 'Once the plugin is installed, --fix can try it and convert the entry.';
  const unrepaired = fail(isNewPlugin && isFile(user.file) ? amend(error, { fix: `${error.fix}\n${offer}` }) : error);
  if (isNewPlugin && !state.repairing) return [unrepaired];
  const results = await examinePlugin(spec, state);
  // The plugin's path cannot be repaired while the file names no plugin.
  const others = results.map((result) => (isNewPlugin ? { ...result, repair: undefined } : result));
  if (!state.credential) return [unrepaired, ...others];
  const evidence = [`Asked for ${spec.apiVersion}, the exec plugin ${quote(spec.command)} gave a credential`];
  return [{ ...fail(amend(error, { evidence })), repair: editRepair(user.file, summary, changes) }, ...others];
}

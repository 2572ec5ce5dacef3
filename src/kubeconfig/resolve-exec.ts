import { KubecredError } from '../core/error.js';
import { pathsOf } from '../core/host.js';
import { Secret } from '../core/secret.js';
import { quote } from '../core/text.js';
import type { ClusterFields, ExecFields, UserFields } from './schema.js';
import type { PathHost, EffectiveEntry } from './settings.js';
import type { ExecSpec } from './target.js';

export const EXEC_GROUP = 'client.authentication.k8s.io';

const VERSIONS = ['v1', 'v1beta1', 'v1alpha1'].map((version) => `${EXEC_GROUP}/${version}`);
const MODES = ['Never', 'IfAvailable', 'Always'] as const;

export function resolveExec(
  exec: ExecFields,
  user: EffectiveEntry<UserFields>,
  cluster: ClusterFields,
  host: PathHost,
): ExecSpec {
  const invalid = (summary: string, field: string, fix: string): KubecredError =>
    new KubecredError('exec-invalid', summary, { origin: user.originOf('exec', field), fix });
  if (!exec.command) throw invalid('exec has no command', 'command', 'Add "command:" with the name of the plugin.');
  if (exec.env.some(({ name }) => !name)) {
    throw invalid('an entry of exec.env has no name', 'env', 'Write each entry as "- {name: NAME, value: VALUE}".');
  }
  if ([exec.command, ...exec.args, ...exec.env.flatMap(Object.values)].some((word: string) => word.includes('\0'))) {
    throw invalid('exec holds a NUL character', 'command', 'Remove it from the command, args or env.');
  }
  if (!VERSIONS.includes(exec.apiVersion)) {
    const summary = exec.apiVersion ? `exec.apiVersion ${quote(exec.apiVersion)} is unknown` : 'exec has no apiVersion';
    throw new KubecredError('exec-api-version', summary, {
      origin: user.originOf('exec', 'apiVersion'),
      fix: `Write the version that the plugin speaks, most often:\n  apiVersion: ${EXEC_GROUP}/v1beta1`,
    });
  }

  const written = exec.interactiveMode || (exec.apiVersion.endsWith('/v1') ? '' : 'IfAvailable');
  const interactiveMode = MODES.find((mode) => mode === written);
  if (!interactiveMode) {
    const summary = written ? `interactiveMode ${quote(written)} is unknown` : 'a v1 plugin needs an interactiveMode';
    throw new KubecredError('exec-interactive-mode', summary, {
      origin: user.originOf('exec', 'interactiveMode'),
      fix: 'Under exec, write Never, Always or:\n  interactiveMode: IfAvailable',
    });
  }

  const config = cluster.extensions.find((extension) => extension?.name === `${EXEC_GROUP}/exec`)?.extension;
  return {
    apiVersion: exec.apiVersion,
    command: exec.command.includes(pathsOf(host).sep) ? user.absolutePath('exec', exec.command) : exec.command,
    args: exec.args.map((arg) => new Secret(arg)),
    env: exec.env.map(({ name, value }) => ({ name, value: new Secret(value) })),
    interactiveMode,
    installHint: exec.installHint || undefined,
    provideClusterInfo: exec.provideClusterInfo,
    clusterConfig: config === undefined ? undefined : new Secret(JSON.stringify(config)),
    origin: user.originOf('exec', 'command'),
  };
}

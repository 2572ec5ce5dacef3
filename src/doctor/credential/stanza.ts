import { KubecredError } from '../../core/error.js';
import type { YamlEdit } from '../../kubeconfig/edit.js';
import { EXEC_GROUP, resolveExec } from '../../kubeconfig/resolve-exec.js';
import { type ExecFields, emptyCluster, emptyUser, type UserFields } from '../../kubeconfig/schema.js';
import { overlay } from '../../kubeconfig/settings.js';
import type { ExecSpec } from '../../kubeconfig/target.js';
import { userPath } from '../repair/change.js';
import type { CheckState } from '../check.js';

export const V1BETA1 = `${EXEC_GROUP}/v1beta1`;

/** A login that kubectl refuses as it is written, and how it would be written today. */
export interface Rewrite {
  readonly error: KubecredError;
  readonly spec: ExecSpec;
  readonly summary: string;
  readonly changes: readonly YamlEdit[];
  /** The kubeconfig does not name this plugin, so it runs only under --fix. */
  readonly isNewPlugin: boolean;
}

/** The plugin that took over from a removed auth-provider, called as its vendor's tools would write it. */
function successorOf({ name, config }: NonNullable<UserFields['auth-provider']>): Partial<ExecFields> {
  if (name === 'gcp') return { command: 'gke-gcloud-auth-plugin', provideClusterInfo: true };
  const flags = {
    environment: 'environment',
    'server-id': 'apiserver-id',
    'client-id': 'client-id',
    'tenant-id': 'tenant-id',
  };
  const settings = Object.entries(flags).flatMap(([flag, key]) =>
    config.get(key) ? [`--${flag}=${config.get(key)}`] : [],
  );
  const legacy = config.get('config-mode') === '1' ? [] : ['--legacy'];
  return { command: 'kubelogin', args: ['get-token', '--login=devicecode', ...settings, ...legacy] };
}

const NO_EXEC: ExecFields = {
  apiVersion: V1BETA1,
  command: '',
  args: [],
  env: [],
  installHint: '',
  provideClusterInfo: false,
  interactiveMode: '',
};

/** Throws if the stanza has a fault that no rewriting fixes. */
export function proposeRewrite({ selection: { user, cluster }, host, userError }: CheckState): Rewrite | undefined {
  if (!user) return undefined;
  const { exec, 'auth-provider': provider } = user.fields;
  const resolve = (fields: ExecFields): ExecSpec =>
    resolveExec(fields, overlay(user, emptyUser(), {}, host), cluster?.fields ?? emptyCluster(), host);

  if (provider && userError?.code === 'auth-provider-removed') {
    const to = { apiVersion: V1BETA1, ...successorOf(provider) };
    return {
      error: userError,
      spec: { ...resolve({ ...NO_EXEC, ...to }), origin: userError.origin },
      summary: `replace the ${provider.name} auth-provider with the exec plugin ${to.command}`,
      changes: [{ path: userPath(user.name, 'auth-provider'), rename: 'exec', to }],
      isNewPlugin: true,
    };
  }

  const isAlpha = exec?.apiVersion === `${EXEC_GROUP}/v1alpha1`;
  const isAboutField = userError?.code === 'exec-api-version' || userError?.code === 'exec-interactive-mode';
  if (!exec || !(userError ? isAboutField : isAlpha)) return undefined;
  const apiVersion = /(?:^|\/)v1$/.test(exec.apiVersion) ? `${EXEC_GROUP}/v1` : V1BETA1;
  const spelled = ['Never', 'Always'].find((mode) => mode.toLowerCase() === exec.interactiveMode.toLowerCase());
  const interactiveMode = spelled ?? (exec.interactiveMode || apiVersion !== V1BETA1 ? 'IfAvailable' : '');
  const changed = Object.entries({ apiVersion, interactiveMode }).filter(
    ([key, value]) => Reflect.get(exec, key) !== value,
  );
  return {
    error:
      userError ??
      new KubecredError('exec-api-version-removed', 'the plugin is asked for v1alpha1, which kubectl dropped in 1.24', {
        origin: user.originOf('exec', 'apiVersion'),
        fix: `Under exec, write:\n  apiVersion: ${V1BETA1}`,
      }),
    spec: resolve({ ...exec, apiVersion, interactiveMode }),
    summary: `write ${changed.map(([key, value]) => `${key}: ${value}`).join(' and ')}`,
    changes: changed.map(([key, set]) => ({ path: userPath(user.name, 'exec', key), set })),
    isNewPlugin: false,
  };
}

import { ISSUED_EXTENSION, type IssuedMark, parseIssuedMark } from '../kube/issued-mark.js';
import type { KubeconfigFile } from '../kubeconfig/parse.js';
import { type ContextSpec, formatKubeconfig } from '../kubeconfig/write.js';

/** A context to write. */
export interface Login extends ContextSpec {
  /** Whose it is. A rerun may replace a context with the same subject on the same cluster. */
  readonly subject: string;
  /** Those of `kubecred issue`, from which doctor builds the command that renews it. */
  readonly args?: string[];
}

export function formatLogin({ subject, args, ...spec }: Login): string {
  const extension = { version: 1, subject, args } satisfies IssuedMark;
  return formatKubeconfig([{ ...spec, extensions: [{ name: ISSUED_EXTENSION, extension }] }]);
}

/** Whether the named context is what an earlier run wrote for the same login. */
export function isEarlierRun(config: KubeconfigFile, name: string, login: Login): boolean {
  const context = config.contexts.get(name)?.fields;
  const cluster = context && config.clusters.get(context.cluster)?.fields;
  if (parseIssuedMark(context)?.subject !== login.subject || !cluster) return false;
  // A cluster stays itself through a change of address or a change of CA.
  const fields = ['server', 'certificate-authority-data'] as const;
  return fields.some((field) => cluster[field] === login.cluster[field]);
}

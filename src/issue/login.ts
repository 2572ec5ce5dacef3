import * as v from 'valibot';
import type { KubeconfigFile } from '../kubeconfig/parse.js';
import { type ContextSpec, formatKubeconfig } from '../kubeconfig/write.js';

// kubectl keeps a context's extensions when it rewrites a file, as it does not keep comments.
const EXTENSION = 'kubecred/issued';
const markSchema = v.object({ version: v.literal(1), subject: v.string(), args: v.optional(v.array(v.string())) });

/** A context to write. */
export interface Login extends ContextSpec {
  /** Whose it is. A rerun may replace a context with the same subject on the same cluster. */
  readonly subject: string;
  /** Those of `kubecred issue`, from which doctor builds the command that renews it. */
  readonly args?: string[];
}

export function formatLogin({ subject, args, ...spec }: Login): string {
  const extension = { version: 1, subject, args } satisfies v.InferOutput<typeof markSchema>;
  return formatKubeconfig([{ ...spec, extensions: [{ name: EXTENSION, extension }] }]);
}

/** Whether the named context is what an earlier run wrote for the same login. */
export function isEarlierRun(config: KubeconfigFile, name: string, login: Login): boolean {
  const context = config.contexts.get(name)?.fields;
  const mark = v.safeParse(markSchema, context?.extensions.find((item) => item?.name === EXTENSION)?.extension);
  const cluster = context && config.clusters.get(context.cluster)?.fields;
  if (!mark.success || mark.output.subject !== login.subject || !cluster) return false;
  // A cluster stays itself through a change of address or a change of CA.
  const fields = ['server', 'certificate-authority-data'] as const;
  return fields.some((field) => cluster[field] === login.cluster[field]);
}

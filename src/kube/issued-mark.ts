// The extension by which a context says that `kubecred issue` or `kubecred new` wrote it. kubectl keeps a context's
// extensions when it rewrites a file, as it does not keep comments.
import * as v from 'valibot';
import { commandFor, type Machine } from '../core/shell-command.js';
import type { Kubeconfig } from '../kubeconfig/load.js';
import type { ContextFields } from '../kubeconfig/schema.js';
import type { Target } from '../kubeconfig/target.js';

export const ISSUED_EXTENSION = 'kubecred/issued';
const markSchema = v.object({ version: v.literal(1), subject: v.string(), args: v.optional(v.array(v.string())) });

export type IssuedMark = v.InferOutput<typeof markSchema>;

export function parseIssuedMark(context: ContextFields | undefined): IssuedMark | undefined {
  const mark = v.safeParse(markSchema, context?.extensions.find((item) => item?.name === ISSUED_EXTENSION)?.extension);
  return mark.success ? mark.output : undefined;
}

/** A fix that issues the context again, if it was issued to `subject`. `args` serve where the mark records none. */
export function adviseReissue(
  config: Kubeconfig,
  target: Target,
  { subject, args }: { readonly subject: string; readonly args: readonly string[] },
  machine: Machine = process,
): string | undefined {
  const context = config.contexts.get(target.context);
  const mark = parseIssuedMark(context?.fields);
  if (!context || mark?.subject !== subject) return undefined;
  const isShared = (config.files.find(({ file }) => file === context.file)?.contexts.size ?? 0) > 1;
  const { tokenFile } = target.auth;
  const recorded = mark.args ?? [...args, ...(tokenFile ? ['--token-out', tokenFile] : [])];
  const out = config.location.source === 'none' ? [] : ['--out', context.file, ...(isShared ? ['--merge'] : [])];
  const which = mark.args
    ? 'with the arguments that the kubeconfig records'
    : 'with the same roles as before, if its bindings are gone too';
  const command = commandFor(machine, 'kubecred', 'issue', ...recorded, ...out);
  return `kubecred issue made it. Have an administrator run that again, ${which}:\n  ${command}`;
}

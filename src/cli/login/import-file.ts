// `kubecred login --from FILE`: shows what an administrator's file would do, asks, and adds it to the kubeconfig.
import type { ConnectOptions } from '../../client/options.js';
import { KubecredError } from '../../core/error.js';
import { type Host, resolveFromCwd } from '../../core/host.js';
import { listNames, printable, quote } from '../../core/text.js';
import { resolveDestination } from '../../issue/destination.js';
import { loadKubeconfig } from '../../kubeconfig/load.js';
import { confirm } from '../confirm.js';
import { note } from '../output.js';
import { editKubeconfigFile } from './edit-file.js';
import { describeImport } from './import-description.js';
import { addEntries, planImport } from './import-plan.js';
import { loadOwnKubeconfig } from './single-sign-on.js';

export interface Import {
  readonly from: string;
  readonly yes?: boolean;
}

/**
 * Resolves with the name that the kubeconfig now has for the context to log in to: `options.context`, or else the
 * file's current one. Resolves with nothing if the person says no.
 */
export async function importFile(
  { from, yes }: Import,
  host: Host,
  options: ConnectOptions,
  signal: AbortSignal,
): Promise<string | undefined> {
  const source = await loadKubeconfig({ kubeconfig: resolveFromCwd(host, from) }, host);
  const own = await loadOwnKubeconfig(options, host);
  const entries = source.files.flatMap((file) => planImport(file, own));
  const contexts = entries.filter(({ kind }) => kind === 'context');
  const wanted = options.context || source.currentContext;
  const chosen = contexts.find(({ original }) => original === wanted) ?? (options.context ? undefined : contexts[0]);
  if (!chosen) {
    throw new KubecredError('context-not-found', `the file has no context ${quote(wanted)}`, {
      evidence: [`Defined contexts: ${listNames(source.contexts.keys())}`],
      fix: "Name one of them, or none for the file's current one.",
    });
  }
  const added = entries.filter(({ isNew }) => isNew);
  if (added.length === 0) {
    note(`Your kubeconfig has the contexts of ${printable(from)} already.`);
    return chosen.name;
  }
  const { file = '' } = (await resolveDestination({ merge: true, kubeconfig: options.kubeconfig }, host)) ?? {};
  const descriptions = contexts.map(({ original, name }) => describeImport(source, original, name, host));
  note(`${printable(from)} adds these contexts to ${printable(file)}:`);
  note(descriptions.flatMap(({ lines }) => lines).join('\n'));
  const needsConsent = process.stdin.isTTY || descriptions.some(({ actsLocally }) => actsLocally);
  if (!yes && needsConsent && !(await confirm('Add them, and log in?', signal))) return undefined;
  const current = own.contexts.size === 0 && !own.currentContext ? chosen.name : undefined;
  await editKubeconfigFile(file, (text) => addEntries(text, file, added, current), signal);
  note(`Added ${listNames(contexts.filter(({ isNew }) => isNew).map(({ name }) => name))}.`);
  return chosen.name;
}

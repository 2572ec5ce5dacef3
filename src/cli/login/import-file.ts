// `kubecred login --from FILE`: shows what an administrator's file would do, asks, and adds it to the kubeconfig.
import type { ConnectOptions } from '../../client/options.js';
import { KubecredError } from '../../core/error.js';
import { type Host, resolveFromCwd } from '../../core/host.js';
import { listNames, printable, quote, shellCommand } from '../../core/text.js';
import { resolveDestination } from '../../issue/destination.js';
import { loadKubeconfig } from '../../kubeconfig/load.js';
import { resolveTarget } from '../../kubeconfig/resolve.js';
import type { Target } from '../../kubeconfig/target.js';
import { confirm } from '../confirm.js';
import { note } from '../output.js';
import { editKubeconfigFile } from './edit-file.js';
import { addEntries, planImport } from './import-plan.js';
import { loadOwnKubeconfig } from './single-sign-on.js';

export interface Import {
  readonly from: string;
  readonly yes?: boolean;
}

/** Only values that can be no code are hidden, so that nothing that would run escapes the reader. */
function showWord(word: string, previous = ''): string {
  const [, name = previous, value = word] = /^(-*[\w-]+=)(.*)$/s.exec(word) ?? [];
  const prefix = word.slice(0, word.length - value.length);
  if (/^--certificate-authority-data=?$/.test(name) && /^[\w+/=]+$/.test(value)) return `${prefix}...`;
  const isSecret = /(?:secret|password|token|key)=?$/i.test(name) && /^[\w+=.~-][\w+/=.~-]*$/.test(value);
  return isSecret ? `${prefix}[secret]` : shellCommand(word);
}

/** What using the context does on this machine, beyond talking to its server. */
function localEffects({ auth }: Target): string[] {
  const { exec, tokenFile, certificate } = auth;
  const files = [certificate?.cert, certificate?.key].flatMap((pem) => (pem && 'file' in pem ? pem.file : []));
  const sent = [...(tokenFile ? [tokenFile] : []), ...new Set(files)];
  const reads = sent.map((file) => `  logs in with your file ${printable(file, Infinity)}`);
  if (!exec) return reads;
  const variables = exec.env.map(({ name, value }) => showWord(`${name}=${value.reveal()}`));
  const args = exec.args.map((arg) => arg.reveal()).map((arg, index, all) => showWord(arg, all[index - 1]));
  return [...reads, `  runs: ${[...variables, shellCommand(exec.command), ...args].join(' ')}`];
}

function describeContext(target: Target, name: string): string[] {
  const { server, insecure, proxyUrl } = target.endpoint;
  const renamed =
    name === target.context ? '' : ` (${quote(target.context)} in the file; you have another of that name)`;
  return [
    `${quote(name)}${renamed}, for ${printable(server)}`,
    ...(insecure ? ['  does not verify the server'] : []),
    ...(proxyUrl ? [`  connects through the proxy ${new URL(proxyUrl.reveal()).host}`] : []),
    ...localEffects(target),
  ];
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
  const targets = contexts.map(({ original, name }) => ({
    name,
    target: resolveTarget(source, { context: original }, host),
  }));
  note(`${printable(from)} adds these contexts to ${printable(file)}:`);
  note(targets.flatMap(({ target, name }) => describeContext(target, name)).join('\n'));
  const needsConsent = process.stdin.isTTY || targets.some(({ target }) => localEffects(target).length > 0);
  if (!yes && needsConsent && !(await confirm('Add them, and log in?', signal))) return undefined;
  const current = own.contexts.size === 0 && !own.currentContext ? chosen.name : undefined;
  await editKubeconfigFile(file, (text) => addEntries(text, file, added, current), signal);
  note(`Added ${listNames(contexts.filter(({ isNew }) => isNew).map(({ name }) => name))}.`);
  return chosen.name;
}

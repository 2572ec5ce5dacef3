import type { Command } from 'commander';
import { createHost } from '../../core/host.js';
import { loadKubeconfig } from '../../kubeconfig/load.js';
import { print } from '../output.js';

// bash expands what it is offered, so a name that holds $( ) would be run.
const SHELL_SAFE = /^[\p{L}\p{N}_@%+=:,./-]+$/u;
const OFFER_FILES = ':0';

function valueOf(flag: string, words: readonly string[]): string | undefined {
  const at = words.lastIndexOf(flag);
  return at >= 0 ? words[at + 1] : words.findLast((word) => word.startsWith(`${flag}=`))?.slice(flag.length + 1);
}

/** The names that `flag` can take. Only files are read: no plugin runs, and nothing is dialled. */
async function namesFor(flag: string, words: readonly string[]): Promise<string[]> {
  const remote = flag === 'remote-context' ? valueOf('--remote-kubeconfig', words) : undefined;
  const kubeconfig = remote ?? valueOf('--kubeconfig', words);
  const config = await loadKubeconfig({ kubeconfig }, createHost()).catch(() => undefined);
  if (flag.endsWith('namespace')) return [...(config?.contexts.values() ?? [])].map(({ fields }) => fields.namespace);
  return [...(config?.[flag === 'cluster' ? 'clusters' : flag === 'user' ? 'users' : 'contexts'].keys() ?? [])];
}

function takesPath(command: Command, flag: string | undefined): boolean {
  const own = command.options.some(({ long, flags }) => long === flag && /<(?:file|dir|path)>/i.test(flags));
  return own || command.commands.some((child) => takesPath(child, flag));
}

/** The completion scripts call `kubecred complete -- WORDS`, where the last word is the one being typed. */
export function define(command: Command, loadWholeProgram: () => Promise<Command>): void {
  command.argument('[words...]').action(async (words: string[]) => {
    const program = await loadWholeProgram();
    const flag = words.at(-1)?.includes('=') ? words.at(-1)?.split('=')[0] : words.at(-2);
    if (takesPath(program, flag)) return print(OFFER_FILES);

    // The library adds a `complete` of its own.
    Object.assign(program, { commands: program.commands.filter((each) => each.name() !== 'complete') });
    const { default: addCompletion } = await import('@bomb.sh/tab/commander');
    const completion = addCompletion(program);
    completion.commands.delete('complete');
    const loadOffers = async (kind: string): Promise<(offer: (value: string, description: string) => void) => void> => {
      const names = (await namesFor(kind, words.slice(0, -1))).filter((value) => SHELL_SAFE.test(value));
      return (offer) => names.forEach((value) => offer(value, ''));
    };
    const commands = [completion, ...completion.commands.values()];
    const name = flag === '-n' ? 'namespace' : (/^--(.*)/.exec(flag ?? '')?.[1] ?? '');
    if (/^(?:(?:.*-)?context|cluster|user|(?:only-)?namespace)$/.test(name)) {
      const handler = await loadOffers(name);
      for (const option of commands.flatMap(({ options }) => options.get(name) ?? [])) option.handler = handler;
    }
    for (const [path, { arguments: known }] of completion.commands) {
      const argument = path.split(' ').every((word) => words.includes(word)) && known.get('context');
      if (argument) argument.handler = await loadOffers('context');
    }
    completion.parse(words);
  });
}

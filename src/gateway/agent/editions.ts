// When the sources move a shell to another context or namespace, its kubeconfig follows a moment later. A command that
// read it in that moment would act where plain kubectl no longer does. So a shell's secrets say which edition of the file
// they are from, and such a command is refused. A program that has been running since before stays where it is.
import { KubecredError } from '../../core/error.js';
import { quote } from '../../core/text.js';

export interface Editions {
  /** What to add to each secret of the file. */
  suffix(): string;
  /** The file is wrong about these contexts, and has been `since` that time. */
  outdate(contexts: ReadonlySet<string>, since: number): void;
  /** The file has been written with the present suffix. */
  publish(): void;
  isOutdated(context: string, edition: number, connectedAt: number): boolean;
}

const SEPARATOR = '~';
// The time between kubectl's reading of its kubeconfig and its connecting, and then to its last request.
const CONNECT_MS = 1000;
const COMMAND_MS = 10_000;

export function splitEdition(secret: string): [secret: string, edition: number] {
  const [name = '', edition = '0'] = secret.split(SEPARATOR);
  return [name, Number(edition)];
}

export function outdatedError(context: string, changed = 'the context or namespace'): KubecredError {
  const summary = `this command read ${quote(context)} from the agent's kubeconfig before ${changed} was changed`;
  return new KubecredError('agent-kubeconfig-outdated', summary, { fix: 'Run the command again.' });
}

interface Move {
  /** The first edition that has it. */
  readonly edition: number;
  readonly contexts: ReadonlySet<string>;
  readonly since: number;
  until: number;
}

export function createEditions(): Editions {
  let current = 0;
  let moves: Move[] = [];
  const isRecent = ({ until }: Move): boolean => Date.now() < until + COMMAND_MS;
  return {
    suffix: () => (current > 0 ? SEPARATOR + current : ''),
    outdate(contexts, since) {
      if (contexts.size === 0) return;
      current += 1;
      moves = [...moves.filter(isRecent), { edition: current, contexts, since, until: Infinity }];
    },
    publish() {
      for (const move of moves) move.until = Math.min(move.until, Date.now() + CONNECT_MS);
    },
    isOutdated: (context, edition, connectedAt) =>
      moves.some(
        (move) =>
          // An edition from before a restart can be higher than the present one.
          (edition < move.edition || edition > current) &&
          move.contexts.has(context) &&
          connectedAt >= move.since &&
          connectedAt <= move.until &&
          isRecent(move),
      ),
  };
}

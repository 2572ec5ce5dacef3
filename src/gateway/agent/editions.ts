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

export function outdatedError(context: string): KubecredError {
  const summary = `the context or namespace was changed just as this command read ${quote(context)} from the agent's kubeconfig`;
  return new KubecredError('agent-kubeconfig-outdated', summary, { fix: 'Run the command again.' });
}

export function createEditions(): Editions {
  let current = 0;
  let moved = { contexts: new Set<string>() as ReadonlySet<string>, since: 0, until: 0 };
  return {
    suffix: () => (current > 0 ? SEPARATOR + current : ''),
    outdate(contexts, since) {
      if (contexts.size === 0) return;
      current += 1;
      moved = { contexts, since, until: Infinity };
    },
    publish() {
      if (moved.until === Infinity) moved = { ...moved, until: Date.now() + CONNECT_MS };
    },
    isOutdated(context, edition, connectedAt) {
      if (edition === current || !moved.contexts.has(context)) return false;
      return connectedAt >= moved.since && connectedAt <= moved.until && Date.now() < moved.until + COMMAND_MS;
    },
  };
}

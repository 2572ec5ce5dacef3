// What a person reads before `login --from` adds a context.
import type { Host } from '../../core/host.js';
import { shellCommand } from '../../core/shell-command.js';
import { printable, quote } from '../../core/text.js';
import type { Kubeconfig } from '../../kubeconfig/load.js';
import { resolveTarget } from '../../kubeconfig/resolve.js';
import type { ExecFields, UserFields } from '../../kubeconfig/schema.js';

export interface ImportDescription {
  readonly lines: readonly string[];
  /** Whether the context runs a program here, or logs in with a file. */
  readonly actsLocally: boolean;
}

/** A value is hidden only if it is one plain word, and no path. Nothing is cut short. */
function showWord(word: string, previous = ''): string {
  const [, name = previous, value = word] = /^([\w-]+=)(.*)$/s.exec(word) ?? [];
  const prefix = word.slice(0, word.length - value.length);
  if (/^--certificate-authority-data=?$/.test(name) && /^\w[\w+/=]*$/.test(value)) return `${prefix}...`;
  const isSecret = /(?:secret|password|token|key)=?$/i.test(name) && /^\w[\w+/=.~-]*$/.test(value);
  return isSecret ? `${prefix}[secret]` : shellCommand(word);
}

function showCommand({ env, command, args }: ExecFields): string {
  const variables = env.map(({ name, value }) => showWord(`${name}=${value}`));
  return [...variables, shellCommand(command), ...args.map((arg, index) => showWord(arg, args[index - 1]))].join(' ');
}

/** All that the entry names, also what another of its fields takes precedence over. */
function localActions(user: UserFields): string[] {
  const files = new Set([user.tokenFile, user['client-certificate'], user['client-key']].filter(Boolean));
  const reads = [...files].map((file) => `  logs in with the file ${printable(file, Infinity)}`);
  return user.exec ? [...reads, `  runs: ${showCommand(user.exec)}`] : reads;
}

/** `name` is the one that the context is to have. It fails for a context that could not be used. */
export function describeImport(source: Kubeconfig, context: string, name: string, host: Host): ImportDescription {
  const { endpoint, user } = resolveTarget(source, { context }, host);
  const { server, insecure, proxyUrl } = endpoint;
  const fields = source.users.get(user)?.fields;
  const actions = fields ? localActions(fields) : [];
  const renamed = name === context ? '' : ` (${quote(context)} in the file, but you have another of that name)`;
  const lines = [
    `${quote(name)}${renamed}, for ${printable(server)}`,
    ...(insecure ? ['  does not verify the server'] : []),
    ...(proxyUrl ? [`  connects through the proxy ${new URL(proxyUrl.reveal()).host}`] : []),
    ...actions,
  ];
  return { lines, actsLocally: actions.length > 0 };
}

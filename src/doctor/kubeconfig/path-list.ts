import type { ErrorCode } from '../../core/codes/index.js';
import { KubecredError } from '../../core/error.js';
import { isFile } from '../../core/files.js';
import { envOf, type Host, pathsOf, resolveFromCwd } from '../../core/host.js';
import { setVariable } from '../../core/shell-command.js';
import { quote } from '../../core/text.js';
import { splitPathList } from '../../kubeconfig/locate.js';
import { namesIn } from '../evidence/disk.js';
import { expandAsShell, foreignSystemOf, wslPath } from '../evidence/environment.js';

/** The command that makes kubectl read these files. */
export function setKubeconfigCommand(files: readonly string[], host: Host): string {
  return `  ${setVariable(host, 'KUBECONFIG', files.join(pathsOf(host).delimiter))}`;
}

function expandWildcard(path: string, host: Host): string[] {
  const paths = pathsOf(host);
  const [start = '', end, ...others] = paths.basename(path).split('*');
  if (end === undefined || others.length > 0) return [path];
  const names = namesIn(paths.resolve(host.cwd, paths.dirname(path)));
  return names
    .filter((name) => name.startsWith(start) && name.endsWith(end))
    .map((name) => paths.join(paths.dirname(path), name));
}

type Mistake = readonly [code: ErrorCode, what: string, undo: (entry: string, host: Host) => string[]];

const MISTAKES: readonly Mistake[] = [
  [
    'kubeconfig-path-stray-text',
    'has quotes, white space or other stray text around a path',
    (entry) => [
      entry
        .trim()
        .replace(/^(?:export )?KUBECONFIG=|^--kubeconfig[= ]|^=/, '')
        .replace(/^["'“‘]+|["'”’]+$/g, ''),
    ],
  ],
  [
    'kubeconfig-path-separator',
    'does not separate its paths as this system does',
    (entry) =>
      entry
        .split(/[,;\n]|(?<!^[a-z]):| (?=[/~$]|\.\.?\/)/i)
        .map((part) => part.trim())
        .filter(Boolean),
  ],
  [
    'kubeconfig-path-unexpanded',
    'holds a ~ that no shell expanded',
    (entry, host) => [entry.startsWith('~') ? expandAsShell(entry, host) : entry],
  ],
  [
    'kubeconfig-path-unexpanded',
    'holds a variable that no shell expanded',
    (entry, host) => [expandAsShell(entry, host)],
  ],
  ['kubeconfig-path-unexpanded', 'holds a wildcard that no shell expanded', expandWildcard],
];

/** What is wrong with the value of KUBECONFIG or --kubeconfig, when it names files that do not exist. */
export function explainPathList(option: string | undefined, host: Host): KubecredError | undefined {
  const [holder, value] = option ? ['--kubeconfig', option] : ['KUBECONFIG', envOf(host, 'KUBECONFIG') ?? ''];
  const absolute = (entry: string): string => resolveFromCwd(host, entry);
  const exists = (entry: string): boolean => isFile(absolute(entry));
  const found: (readonly [ErrorCode, string])[] = [];

  // These two hold a colon, so they are undone before the list is split.
  let list = value.replaceAll('file://', '');
  if (list !== value) found.push(['kubeconfig-path-stray-text', 'is a file:// URL, not a path']);
  if (foreignSystemOf(list, host) === 'Windows' && !exists(list)) {
    found.push(['kubeconfig-other-os', 'is a Windows path']);
    list = list.split(';').map(wslPath).join(':');
  }
  let entries = option ? [list] : splitPathList(list, host);
  for (const [code, what, undo] of MISTAKES) {
    const undone = entries.flatMap((entry) => (exists(entry) ? [entry] : undo(entry, host)));
    const isList = option && code === 'kubeconfig-path-separator';
    if (undone.join('\0') !== entries.join('\0')) found.push([code, isList ? 'takes one file, not a list' : what]);
    entries = undone;
  }

  const [code, what] = found[0] ?? [];
  const files = entries.filter(exists).map(absolute);
  const asWritten = (option ? [value] : splitPathList(value, host)).filter(exists);
  // A comma or a space may well be part of a name, unless the pieces exist.
  const isProven = files.length > asWritten.length;
  if (!code || !(isProven || (asWritten.length === 0 && code !== 'kubeconfig-path-separator'))) return undefined;
  const command = setKubeconfigCommand(isProven ? files : entries.map(absolute), host);
  return new KubecredError(code, `${holder} ${what}`, {
    evidence: [
      `Its value is ${quote(value)}`,
      ...found.slice(1).map(([, also]) => `It also ${also}`),
      ...entries
        .slice(0, 10)
        .map((entry) => `${absolute(entry)} ${exists(entry) ? 'exists' : 'does not exist either'}`),
    ],
    fix: `${option ? 'Leave the flag out, and set the variable' : 'Set it like this, also where it was first set'}:\n${command}`,
  });
}

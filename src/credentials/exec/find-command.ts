import { accessSync, constants, statSync } from 'node:fs';
import { envOf, type Host, pathsOf } from '../../core/host.js';
import { splitPathList } from '../../kubeconfig/locate.js';

export type FileState = 'runnable' | 'not-runnable' | 'absent';

export interface FoundCommand {
  readonly file: string;
  /** `relative` is a hit through an entry of PATH such as ".", which Go refuses: it depends on the working directory. */
  readonly state: Exclude<FileState, 'absent'> | 'relative';
}

type SearchHost = Pick<Host, 'env' | 'cwd' | 'platform'>;

function inspectFile(file: string): FileState {
  let exists = false;
  try {
    const stats = statSync(file);
    exists = true;
    accessSync(file, constants.X_OK);
    return stats.isFile() ? 'runnable' : 'not-runnable';
  } catch {
    return exists ? 'not-runnable' : 'absent';
  }
}

function spellings(command: string, host: SearchHost): string[] {
  if (host.platform !== 'win32') return [command];
  const extensions = (envOf(host, 'PATHEXT') ?? '.com;.exe;.bat;.cmd').toLowerCase().split(';').filter(Boolean);
  const extended = extensions.map((extension) => command + extension);
  return pathsOf(host).extname(command) ? [command, ...extended] : extended;
}

/**
 * Finds a program as Go does, on the host's own PATH. Windows' search of the current folder is left out. A file that
 * cannot be run is reported only if there is none that can.
 */
export function findCommand(
  command: string,
  host: SearchHost,
  inspect: (file: string) => FileState = inspectFile,
): FoundCommand | undefined {
  const paths = pathsOf(host);
  const isWindows = host.platform === 'win32';
  const isPath = (isWindows ? /[\\/:]/ : /\//).test(command);
  const searchPath = envOf(host, 'PATH') ?? '';
  // On POSIX an empty entry means the current folder.
  const dirs = isPath ? [''] : isWindows || !searchPath ? splitPathList(searchPath, host) : searchPath.split(':');
  let unusable: FoundCommand | undefined;
  for (const dir of dirs) {
    for (const name of spellings(command, host)) {
      const file = isPath && paths.isAbsolute(name) ? name : paths.resolve(host.cwd, dir, name);
      const state = inspect(file);
      if (state === 'runnable') return { file, state: isPath || paths.isAbsolute(dir) ? state : 'relative' };
      if (state === 'not-runnable') unusable ??= { file, state };
    }
  }
  return unusable;
}

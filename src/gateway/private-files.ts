import { delimiter, isAbsolute, join } from 'node:path';
import { usageError } from '../core/error.js';
import { envOf, type Host } from '../core/host.js';
import { homeOf } from '../kubeconfig/locate.js';

export {
  checkPrivateFolder,
  ensureParent,
  ensurePrivateFolder,
  readPrivate,
  writePrivate,
} from '../core/private-folder.js';

export function userHome(host: Host): string {
  return homeOf(host) ?? process.getBuiltinModule('node:os').homedir();
}

/** Where `run` and the agent keep their own files. It may not exist yet. */
export function locateStateFolder(host: Host): string {
  const named = envOf(host, 'XDG_STATE_HOME') ?? (host.platform === 'win32' ? envOf(host, 'LOCALAPPDATA') : undefined);
  return join(named && isAbsolute(named) ? named : join(userHome(host), '.local', 'state'), 'kubecred');
}

/** KUBECONFIG is a list, with no way to escape its separator. */
export function checkListable(file: string): void {
  if (!file.includes(delimiter)) return;
  throw usageError(
    `KUBECONFIG cannot name ${file}, since it holds "${delimiter}"`,
    'Use a folder without that character.',
  );
}

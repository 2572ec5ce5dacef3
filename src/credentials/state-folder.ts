import { isAbsolute, join } from 'node:path';
import { envOf, type Host } from '../core/host.js';
import { homeOf } from '../kubeconfig/locate.js';

export function userHome(host: Host): string {
  return homeOf(host) ?? process.getBuiltinModule('node:os').homedir();
}

/** Where stored logins, `run` and the agent keep their files. It may not exist yet. */
export function locateStateFolder(host: Host): string {
  const named = envOf(host, 'XDG_STATE_HOME') ?? (host.platform === 'win32' ? envOf(host, 'LOCALAPPDATA') : undefined);
  return join(named && isAbsolute(named) ? named : join(userHome(host), '.local', 'state'), 'kubecred');
}

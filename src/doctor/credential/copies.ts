import { realpathSync } from 'node:fs';
import { ifPossible } from '../../core/files.js';
import { envOf, type Host, pathsOf } from '../../core/host.js';
import { findCommand } from '../../credentials/plugins.js';
import { homeOf, splitPathList } from '../../kubeconfig/locate.js';
import { sudoCaller } from '../evidence/environment.js';

const IN_HOME = `.local/bin bin .krew/bin google-cloud-sdk/bin Downloads/google-cloud-sdk/bin go/bin .azure-kubelogin
  .nix-profile/bin .asdf/shims .local/share/mise/shims .linuxbrew/bin .rd/bin .tsh/bin scoop/shims`.split(/\s+/);
const IN_SYSTEM = `/usr/local/bin /usr/bin /opt/homebrew/bin /home/linuxbrew/.linuxbrew/bin /snap/bin
  /run/current-system/sw/bin /usr/local/aws-cli/v2/current/bin /usr/lib/google-cloud-sdk/bin /opt/google-cloud-sdk/bin
  /opt/homebrew/share/google-cloud-sdk/bin /usr/local/share/google-cloud-sdk/bin`.split(/\s+/);

export function pathFolders(host: Host): string[] {
  return splitPathList(envOf(host, 'PATH') ?? '', host).filter((dir) => pathsOf(host).isAbsolute(dir));
}

/** Links to one file are one copy. */
function copiesIn(dirs: readonly string[], name: string, host: Host): string[] {
  const found = dirs.flatMap((dir) => {
    const hit = findCommand(pathsOf(host).join(dir, name), host);
    return hit?.state === 'runnable' ? hit.file : [];
  });
  const real = found.map((file) => ifPossible(() => realpathSync(file)) ?? file);
  return found.filter((_, index) => real.indexOf(real[index] ?? '') === index);
}

/** In the order of PATH, so the first is the one that runs. */
export function copiesOnPath(name: string, host: Host): string[] {
  return copiesIn(pathFolders(host), name, host);
}

/** Also where installers put programs, which a desktop launcher, cron and sudo leave out of PATH. */
export function copiesAnywhere(name: string, host: Host): string[] {
  const homes = [homeOf(host), sudoCaller(host)?.home].flatMap((home) => home ?? []);
  const inHomes = homes.flatMap((home) => IN_HOME.map((dir) => pathsOf(host).resolve(home, dir)));
  return copiesIn([...pathFolders(host), ...inHomes, ...(host.platform === 'win32' ? [] : IN_SYSTEM)], name, host);
}

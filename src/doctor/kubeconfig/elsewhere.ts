import { lstatSync } from 'node:fs';
import { amend, KubecredError } from '../../core/error.js';
import { ifPossible, isFile } from '../../core/files.js';
import { envOf, type Host, pathsOf } from '../../core/host.js';
import { shellCommand } from '../../core/shell-command.js';
import { quote } from '../../core/text.js';
import { notFoundError } from '../../kubeconfig/load.js';
import { homeOf, type Location } from '../../kubeconfig/locate.js';
import { contentOf, namesIn } from '../evidence/disk.js';
import { nearestName } from '../../core/nearest.js';
import { runOutside, sandboxOf, sudoCaller } from '../evidence/environment.js';
import { legacyAuthError } from './legacy.js';
import { setKubeconfigCommand } from './path-list.js';

interface Candidate {
  readonly file: string;
  readonly whose: string;
}

const DISTRIBUTIONS: readonly Candidate[] = [
  { file: '/etc/rancher/k3s/k3s.yaml', whose: 'written by k3s' },
  { file: '/etc/rancher/rke2/rke2.yaml', whose: 'written by RKE2' },
  { file: '/etc/kubernetes/admin.conf', whose: 'written by kubeadm' },
  { file: '/etc/kubernetes/cluster-admin.kubeconfig', whose: 'written by NixOS' },
  { file: '/var/lib/k0s/pki/admin.conf', whose: 'written by k0s' },
  { file: '/var/snap/microk8s/current/credentials/client.config', whose: 'written by MicroK8s' },
];

/** The files of a folder that are kubeconfigs by their content. */
export function kubeconfigsIn(dir: string, host: Host, name = /./): string[] {
  const files = namesIn(dir).flatMap((entry) => (name.test(entry) ? pathsOf(host).join(dir, entry) : []));
  return files.filter(
    (file) => !file.endsWith('.bak') && /(?:^|[{,])[ \t]*"?clusters"?:/m.test(contentOf(file).toString()),
  );
}

function candidatesInSandboxes(home: string, host: Host): Candidate[] {
  const join = (...parts: string[]): string => pathsOf(host).join(...parts);
  const snaps = namesIn(join(home, 'snap')).flatMap((snap) =>
    namesIn(join(home, 'snap', snap))
      .reverse()
      .map((revision) => ({
        file: join(home, 'snap', snap, revision, '.kube/config'),
        whose: `in the private home of the snap ${snap}`,
      })),
  );
  const apps = namesIn(join(home, '.var/app')).map((app) => ({
    file: join(home, '.var/app', app, '.kube/config'),
    whose: `in the private home of the Flatpak ${app}`,
  }));
  return [...snaps, ...apps];
}

/** The likeliest come first. */
function findCandidates({ paths: tried }: Location, host: Host): Candidate[] {
  const paths = pathsOf(host);
  const home = homeOf(host) ?? host.cwd;
  const caller = sudoCaller(host);
  const named = (whose: string, files: readonly string[]): Candidate[] => files.map((file) => ({ file, whose }));
  const similar = tried.slice(0, 20).flatMap((path) => {
    const beside = kubeconfigsIn(paths.dirname(path), host).map((file) => paths.basename(file));
    const name = nearestName(paths.basename(path), beside);
    return [...(name ? [paths.join(paths.dirname(path), name)] : []), paths.join(home, paths.relative(host.cwd, path))];
  });
  const variables = Object.entries(host.env).flatMap(([name, file = '']) =>
    name !== 'KUBECONFIG' && /^KUBE_?CONF(?:IG)?(?:_?(?:PATH|FILE))?$/i.test(name)
      ? [{ file: paths.resolve(host.cwd, file), whose: `named by ${name}, which kubectl does not read` }]
      : [],
  );
  const candidates = [
    ...(caller?.home
      ? named(`in the home of ${caller.name}, who ran sudo`, [paths.join(caller.home, '.kube/config')])
      : []),
    ...variables,
    ...named('the default, which is not read once another is named', [paths.join(home, '.kube', 'config')]),
    ...named('with a similar name', similar),
    ...named('in ~/.kube, under a name that kubectl does not look for', kubeconfigsIn(paths.join(home, '.kube'), host)),
    ...candidatesInSandboxes(home, host),
    ...DISTRIBUTIONS,
    ...named('in this folder', kubeconfigsIn(host.cwd, host, /config|\.conf$|k[38]s/i)),
  ];
  return candidates.filter(
    ({ file }, index) => isFile(file) && candidates.findIndex((other) => other.file === file) === index,
  );
}

function circumstances({ source, paths }: Location, host: Host): string[] {
  const isLink = (path: string): boolean => ifPossible(() => lstatSync(path).isSymbolicLink()) ?? false;
  const caller = sudoCaller(host);
  return [
    ...paths.filter(isLink).map((path) => `${path} is a symbolic link to a file that does not exist`),
    ...(caller && source === 'home'
      ? [`sudo gives root its own HOME, and drops the KUBECONFIG of ${quote(caller.name)}`]
      : []),
    ...(source === 'home' && !homeOf(host) ? ['HOME is not set, as in some services and cron jobs'] : []),
  ];
}

/** Every place that was tried, and where a kubeconfig does exist. */
export function explainNotFound(location: Location, host: Host): KubecredError {
  const error = amend(notFoundError(location), { evidence: circumstances(location, host) });
  const sandbox = sandboxOf(host);
  if (sandbox) {
    const home = envOf(host, 'SNAP_REAL_HOME');
    return new KubecredError('kubeconfig-hidden-by-sandbox', `no kubeconfig can be seen from inside ${sandbox}`, {
      evidence: [...error.evidence, `The sandbox hides your own ${home ?? '~'}/.kube/config, if you have one`],
      fix: runOutside(),
    });
  }
  const candidates = findCandidates(location, host).slice(0, 6);
  const [best] = candidates;
  const legacy = pathsOf(host).join(homeOf(host) ?? host.cwd, '.kubernetes_auth');
  if (!best)
    return isFile(legacy) ? amend(legacyAuthError(legacy, { file: legacy }), { evidence: error.evidence }) : error;
  const copy = `  mkdir -p ~/.kube && ${shellCommand('sudo', 'install', '-m', '600')} -o "$USER" ${shellCommand(best.file)} ~/.kube/admin.yaml`;
  return new KubecredError('kubeconfig-elsewhere', 'no kubeconfig is where kubectl looks, but there is one elsewhere', {
    evidence: [...error.evidence, ...candidates.map(({ file, whose }) => `Found ${file}, ${whose}`)],
    fix:
      contentOf(best.file).length > 0 || host.platform === 'win32'
        ? `If that is the one you mean:\n${setKubeconfigCommand([best.file], host)}`
        : `You are not allowed to read it. Make a private copy:\n${copy}\n  export KUBECONFIG=~/.kube/admin.yaml`,
  });
}

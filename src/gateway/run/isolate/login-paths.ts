// Every place on disk that holds a login or that is run to get one, as far as a kubeconfig and the environment show.
import { statSync } from 'node:fs';
import { basename, dirname, join, relative, resolve } from 'node:path';
import { ifPossible, realPath } from '../../../core/files.js';
import { envOf, type Host } from '../../../core/host.js';
import { findCommand } from '../../../credentials/exec/find-command.js';
import { expandPath } from '../../../credentials/plugin-flags.js';
import { locateStateFolder, userHome } from '../../../credentials/state-folder.js';
import type { KubeconfigFile } from '../../../kubeconfig/parse.js';
import type { UserFields } from '../../../kubeconfig/schema.js';
import type { TargetOptions } from '../../../kubeconfig/target.js';

export interface LoginPath {
  readonly path: string;
  /** For a message, such as "the kubeconfig". */
  readonly what: string;
  /**
   * `secret`: neither it nor anything in it may be seen. `parent`: it may not be seen as a whole. `trusted`: it may be
   * seen, and must not be changed, since kubecred uses it outside the sandbox.
   */
  readonly kind: 'secret' | 'parent' | 'trusted';
}

const HOME_FOLDERS = '.kube .aws .azure .config/gcloud .config/doctl .oci .tsh .minikube .ssh'.split(' ');
const SYSTEM_FOLDERS = ['/etc/kubernetes', '/etc/rancher', '/var/lib/kubelet'];
const LOGIN_VARIABLES = [
  'AWS_CONFIG_FILE',
  'AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE',
  'AWS_LOGIN_CACHE_DIRECTORY',
  'AWS_SHARED_CREDENTIALS_FILE',
  'AWS_WEB_IDENTITY_TOKEN_FILE',
  'AZURE_CLIENT_CERTIFICATE_PATH',
  'AZURE_CONFIG_DIR',
  'AZURE_FEDERATED_TOKEN_FILE',
  'CLOUDSDK_AUTH_ACCESS_TOKEN_FILE',
  'CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE',
  'CLOUDSDK_CONFIG',
  'DIGITALOCEAN_CONFIG',
  'GOOGLE_APPLICATION_CREDENTIALS',
  'KUBERC',
  'OCI_CLI_CONFIG_FILE',
  'OCI_CLI_KEY_FILE',
  'SSH_AUTH_SOCK',
  'TELEPORT_HOME',
];

export function isInside(path: string, folder: string): boolean {
  return !/^\.\.(?:\/|$)/.test(relative(folder, path));
}

export function kindOfFile(path: string): 'file' | 'folder' | undefined {
  return ifPossible(() => (statSync(path).isDirectory() ? 'folder' : 'file'));
}

/** Each entry that leads to the path. Whoever can replace a link on the way chooses the file. */
export function stepsTo(path: string): string[] {
  if (path === dirname(path)) return [];
  return [...stepsTo(dirname(path)), join(realPath(dirname(path)), basename(path)), realPath(path)];
}

function pathsOfUser(user: UserFields, file: string, host: Host): LoginPath[] {
  const named = (path: string, what: string, kind: LoginPath['kind']): LoginPath[] =>
    path ? [{ path: resolve(dirname(file), path), what, kind }] : [];
  const { command = '', args = [], env = [] } = user.exec ?? {};
  const program = command.includes('/') ? command : command && (findCommand(command, host)?.file ?? '');
  const given = [
    ...args.map((arg, index) => {
      const [, flag = args[index - 1] ?? '', value = arg] = /^(-[^=]*)=(.*)$/s.exec(arg) ?? [];
      return { value, isPath: /^--[\w-]+-dir$/.test(flag) };
    }),
    ...env.map(({ name, value }) => ({ value, isPath: LOGIN_VARIABLES.includes(name) })),
  ].filter(({ value }) => value);
  return [
    ...named(user.tokenFile, 'a token file', 'secret'),
    ...named(user['client-key'], 'a client key', 'secret'),
    ...named(user['client-certificate'], 'a client certificate', 'trusted'),
    ...named(program, 'the exec plugin', 'trusted'),
    ...given.flatMap(({ value, isPath }) => {
      const path = expandPath(value, host);
      if (kindOfFile(path) !== 'file') {
        // A word such as "eks" may be the name of a folder by chance. A path counts before it exists: the plugin may
        // store a login there, or read what the command puts there.
        return isPath || /^(?:\/|~\/|~$)/.test(value) ? named(path, 'a path of the exec plugin', 'parent') : [];
      }
      // Hiding an interpreter or the system's CA bundle would break the command.
      const isPublic = path.endsWith('.crt') || findCommand(path, host)?.state === 'runnable';
      return named(path, 'a file of the exec plugin', isPublic ? 'trusted' : 'secret');
    }),
  ];
}

/** Covers every user of the kubeconfigs, and not only the one in use. */
export function listLoginPaths(
  kubeconfigs: { readonly paths: readonly string[]; readonly files: readonly KubeconfigFile[] },
  options: TargetOptions,
  host: Host,
): LoginPath[] {
  const home = userHome(host);
  const all = (paths: readonly (string | undefined)[], what: string, kind: LoginPath['kind']): LoginPath[] =>
    paths.flatMap((path) => (path ? [{ path: resolve(host.cwd, path), what, kind }] : []));
  const authorities = kubeconfigs.files.flatMap(({ clusters, file }) =>
    [...clusters.values()]
      .map(({ fields }) => fields['certificate-authority'])
      .map((path) => path && resolve(dirname(file), path)),
  );
  return [
    ...all(kubeconfigs.paths, 'the kubeconfig', 'secret'),
    ...all([home], 'your home folder', 'parent'),
    ...all([envOf(host, 'XDG_RUNTIME_DIR')], 'the folder of your session', 'parent'),
    ...all([options.tokenFile, options.clientKey], 'a credential', 'secret'),
    ...kubeconfigs.files.flatMap(({ users, file }) =>
      [...users.values()].flatMap(({ fields }) => pathsOfUser(fields, file, host)),
    ),
    ...all([...authorities, options.certificateAuthority], "a cluster's CA", 'trusted'),
    ...all([locateStateFolder(host)], "kubecred's own secrets", 'secret'),
    ...all([...HOME_FOLDERS.map((name) => join(home, name)), ...SYSTEM_FOLDERS], 'a folder of logins', 'secret'),
    ...all([host.serviceAccountDir], "the pod's service account", 'secret'),
    ...LOGIN_VARIABLES.flatMap((name) => {
      const value = envOf(host, name);
      return all([value && expandPath(value, host)], `the path in ${name}`, 'secret');
    }),
    ...all(['/proc', '/dev/mem'], 'the memory of other processes', 'secret'),
  ];
}

// Every place on disk that holds a login or that is run to get one, as far as settings and the environment show.
import { statSync } from 'node:fs';
import { basename, dirname, join, relative, resolve } from 'node:path';
import { ifPossible, realPath } from '../../core/files.js';
import { envOf, type Host } from '../../core/host.js';
import { findCommand } from '../../credentials/exec/find-command.js';
import { expandPath, splitCommand } from '../../credentials/plugin-flags.js';
import { locateStateFolder, userHome } from '../../credentials/state-folder.js';
import type { KubeconfigFile } from '../../kubeconfig/parse.js';
import type { UserFields } from '../../kubeconfig/schema.js';
import type { TargetOptions } from '../../kubeconfig/target.js';
import { listCloudSettings } from './cloud-settings.js';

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

interface Program {
  readonly command?: string;
  readonly args?: readonly string[];
  readonly env?: readonly { readonly name: string; readonly value: string }[];
}

function named(folder: string, path: string | undefined, what: string, kind: LoginPath['kind']): LoginPath[] {
  return path ? [{ path: resolve(folder, path), what, kind }] : [];
}

/** A command with a slash in it is relative to `folder`. */
function pathsOfProgram(program: Program, what: string, folder: string, host: Host): LoginPath[] {
  const { command = '', args = [], env = [] } = program;
  const file = command.includes('/') ? command : command && findCommand(command, host)?.file;
  const given = [
    ...args.map((arg, index) => {
      const [, flag = args[index - 1] ?? '', value = arg] = /^(-[^=]*)=(.*)$/s.exec(arg) ?? [];
      return { value, isPath: /^--[\w-]+-dir$/.test(flag) };
    }),
    ...env.map(({ name, value }) => ({ value, isPath: LOGIN_VARIABLES.includes(name) })),
  ].filter(({ value }) => value);
  return [
    ...named(folder, file, what, 'trusted'),
    ...given.flatMap(({ value, isPath }) => {
      const path = expandPath(value, host);
      if (kindOfFile(path) !== 'file') {
        // A word such as "eks" may be the name of a folder by chance. A path counts before it exists: the plugin may
        // store a login there, or read what the command puts there.
        return isPath || /^(?:\/|~\/|~$)/.test(value) ? named(folder, path, `a path of ${what}`, 'parent') : [];
      }
      // Hiding an interpreter or the system's CA bundle would break the command.
      const isPublic = path.endsWith('.crt') || findCommand(path, host)?.state === 'runnable';
      return named(folder, path, `a file of ${what}`, isPublic ? 'trusted' : 'secret');
    }),
  ];
}

function pathsOfUser(user: UserFields, folder: string, host: Host): LoginPath[] {
  return [
    ...named(folder, user.tokenFile, 'a token file', 'secret'),
    ...named(folder, user['client-key'], 'a client key', 'secret'),
    ...named(folder, user['client-certificate'], 'a client certificate', 'trusted'),
    ...pathsOfProgram(user.exec ?? {}, 'the exec plugin', folder, host),
  ];
}

function pathsOfClouds(users: readonly UserFields[], host: Host): LoginPath[] {
  const stanzas = users.flatMap(({ exec }) => (exec?.env.length ? [exec.env] : []));
  const hosts = stanzas.map((variables) => ({
    ...host,
    env: { ...host.env, ...Object.fromEntries(variables.map(({ name, value }) => [name, value])) },
  }));
  return listCloudSettings([host, ...hosts]).flatMap(({ file, key, value, kind }) => {
    const what = `the ${key} in ${file}`;
    if (kind !== 'command') return named(host.cwd, expandPath(value, host), what, kind);
    const [command, ...args] = splitCommand(value, host);
    // Go's SDK runs it through a shell, which expands ~.
    const expanded = command?.includes('/') ? expandPath(command, host) : command;
    return pathsOfProgram({ command: expanded, args }, what, host.cwd, host);
  });
}

/** Covers every user of the kubeconfigs, and not only the one in use. */
export function listLoginPaths(
  kubeconfigs: { readonly paths: readonly string[]; readonly files: readonly KubeconfigFile[] },
  options: TargetOptions,
  host: Host,
): LoginPath[] {
  const home = userHome(host);
  const all = (paths: readonly (string | undefined)[], what: string, kind: LoginPath['kind']): LoginPath[] =>
    paths.flatMap((path) => named(host.cwd, path, what, kind));
  const users = kubeconfigs.files.flatMap(({ users, file }) =>
    [...users.values()].map(({ fields }) => ({ fields, folder: dirname(file) })),
  );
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
    ...users.flatMap(({ fields, folder }) => pathsOfUser(fields, folder, host)),
    ...all([...authorities, options.certificateAuthority], "a cluster's CA", 'trusted'),
    ...all([locateStateFolder(host)], "kubecred's own secrets", 'secret'),
    ...all([...HOME_FOLDERS.map((name) => join(home, name)), ...SYSTEM_FOLDERS], 'a folder of logins', 'secret'),
    ...all([host.serviceAccountDir], "the pod's service account", 'secret'),
    ...LOGIN_VARIABLES.flatMap((name) => {
      const value = envOf(host, name);
      return all([value && expandPath(value, host)], `the path in ${name}`, 'secret');
    }),
    ...pathsOfClouds(
      users.map(({ fields }) => fields),
      host,
    ),
    ...all(['/proc', '/dev/mem'], 'the memory of other processes', 'secret'),
  ];
}

// Where the logins of this user are, as far as the kubeconfigs, the settings and the environment show.
import { dirname, join, resolve } from 'node:path';
import { ifPossible, isFile } from '../../core/files.js';
import { envOf, type Host } from '../../core/host.js';
import type { AccountFacts } from '../../credentials/accounts.js';
import * as accounts from '../../credentials/accounts.js';
import { accountOf } from '../../credentials/exec/known-plugins.js';
import { resolveMethod } from '../../credentials/methods.js';
import { expandPath } from '../../credentials/plugin-flags.js';
import { locateStateFolder, userHome } from '../../credentials/state-folder.js';
import type { Kubeconfig } from '../../kubeconfig/load.js';
import { mergeKubeconfigs } from '../../kubeconfig/merge.js';
import type { KubeconfigFile } from '../../kubeconfig/parse.js';
import { resolveTarget } from '../../kubeconfig/resolve.js';
import type { ExecFields, UserFields } from '../../kubeconfig/schema.js';
import type { TargetOptions } from '../../kubeconfig/target.js';
import { listCloudSettings } from './cloud-settings.js';
import { type Kubeconfigs, locateKubeFolder } from './kubeconfigs.js';
import { type LoginPath, loginPaths } from './login-path.js';
import { isInside } from './paths.js';
import { pathsOfProgram, pathsOfSetting, wordsOf } from './plugin-paths.js';

export interface LoginsToHide {
  readonly paths: readonly LoginPath[];
  /** Whether a variable holds a login, or chooses one. */
  holdsLogin(name: string, value: string): boolean;
}

interface Plugin {
  readonly exec: ExecFields;
  readonly folder: string;
  readonly accounts: readonly AccountFacts[];
}

/** The first store of each is its folder. */
const VENDORS: readonly accounts.DescribeAccount[] = [
  accounts.awsAccount,
  accounts.azureAccount,
  accounts.digitalOceanAccount,
  accounts.googleAccount,
  accounts.oracleAccount,
  accounts.rancherAccount,
  accounts.teleportAccount,
];
const SYSTEM_FOLDERS = ['/etc/kubernetes', '/etc/rancher', '/var/lib/kubelet'];
/** A job needs these for other work, and they give no access. */
const HARMLESS_VARIABLE = /_(?:REGION|DISABLED|CA_BUNDLE)$|^KUBECACHEDIR$/;
/** CI jobs and MCP servers keep a whole kubeconfig in these. */
const KUBECONFIG_VARIABLE = /^KUBE_CONFIG$|KUBE_?CONFIG_(?:YAML|JSON|DATA|CONTENTS?|B64|BASE64)$/;
const MIN_SECRET_LENGTH = 8;

/** The method's own facts. A plugin that is not known may start one that is, as aws-vault or a shell does. */
function accountsOfUser(config: Kubeconfig, user: string, host: Host): AccountFacts[] {
  const facts = ifPossible(() =>
    resolveMethod(resolveTarget(config, { user, server: 'https://cluster' }, host), host).facts(),
  );
  if (!facts?.stanza || facts.variables !== 'all') return facts ? [facts] : [];
  const { stanza } = facts;
  const args = stanza.args.map((arg) => arg.reveal());
  return [facts, ...wordsOf(args, host).map((command) => accountOf({ ...stanza, command }, host))];
}

/** The stanzas of a fleet differ only in names that lead to no file. Each is slow to examine, so one stands for all. */
function shapeOf({ command, args, env }: Pick<ExecFields, 'command' | 'args' | 'env'>): string {
  const kept = args.filter(
    (_, index) => !/^--(?:cluster-name|cluster-id|region|profile|role|role-arn)$/.test(args[index - 1] ?? ''),
  );
  return JSON.stringify([command, kept, env.filter(({ name }) => !/^AWS_(?:PROFILE|REGION)$/.test(name))]);
}

function listPlugins(files: readonly KubeconfigFile[], host: Host): Plugin[] {
  const plugins = new Map<string, Plugin>();
  for (const file of files) {
    const folder = dirname(file.file);
    const config: Kubeconfig = {
      ...mergeKubeconfigs([file]),
      currentContext: '',
      location: { source: 'none', paths: [] },
    };
    for (const [name, { fields }] of file.users) {
      const { exec } = fields;
      if (!exec) continue;
      const key = folder + shapeOf(exec);
      if (!plugins.has(key)) plugins.set(key, { exec, folder, accounts: accountsOfUser(config, name, host) });
    }
  }
  return [...plugins.values()];
}

function pathsOfAccounts(all: readonly AccountFacts[], host: Host): LoginPath[] {
  const bare = { ...host, env: { HOME: userHome(host) } };
  const usualFolders = VENDORS.flatMap((account) => account(bare).stores.slice(0, 1));
  const cache = envOf(host, 'KUBECACHEDIR');
  // Any other path may be that of a file which does not exist yet.
  const kindOf = (path: string): LoginPath['kind'] =>
    usualFolders.includes(path) || (cache && isInside(path, expandPath(cache, host))) ? 'cache' : 'rotating';
  return [
    ...[...new Set(all.flatMap(({ stores }) => stores))].flatMap((path) =>
      loginPaths(kindOf(path), "a plugin's login", '/', path),
    ),
    ...listCloudSettings(all.flatMap(({ settings }) => settings)).flatMap((setting) => pathsOfSetting(setting, host)),
  ];
}

function pathsOfFile({ file, users, clusters }: KubeconfigFile): LoginPath[] {
  const folder = dirname(file);
  const authorities = [...clusters.values()].map(({ fields }) => fields['certificate-authority']);
  // minikube keeps the key of its CA beside the certificate, and that key can sign any login.
  const keys = authorities
    .filter((path) => path.endsWith('.crt'))
    .map((path) => resolve(folder, `${path.slice(0, -3)}key`));
  return [
    ...[...users.values()].flatMap(({ fields }) => [
      ...loginPaths('rotating', 'a token file', folder, fields.tokenFile),
      ...loginPaths('rotating', 'a client key', folder, fields['client-key']),
      ...loginPaths('trusted', 'a client certificate', folder, fields['client-certificate']),
      // Its refreshed tokens are saved by replacing the kubeconfig.
      ...loginPaths('rotating', 'the kubeconfig', folder, fields['auth-provider'] ? file : undefined),
    ]),
    ...authorities.flatMap((path) => loginPaths('trusted', "a cluster's CA", folder, path)),
    ...keys.filter(isFile).flatMap((path) => loginPaths('secret', "the key of a cluster's CA", folder, path)),
  ];
}

function secretsOf({ token, password, 'client-key-data': key }: UserFields): string[] {
  return [token, password, key].filter((secret) => secret.length >= MIN_SECRET_LENGTH);
}

/** Covers every user of the kubeconfigs, and not only the one in use. */
export function listLoginsToHide({ paths, files }: Kubeconfigs, options: TargetOptions, host: Host): LoginsToHide {
  const plugins = listPlugins(files, host);
  const used = plugins.flatMap((plugin) => plugin.accounts);
  const secrets = files.flatMap(({ users }) => [...users.values()].flatMap(({ fields }) => secretsOf(fields)));
  const isInPod = isFile(join(host.serviceAccountDir, 'token'));
  const ofPlugin = ({ exec, folder, accounts: [own] }: Plugin): LoginPath[] =>
    pathsOfProgram(exec, { what: 'the exec plugin', folder, isKnown: own && own.variables !== 'all' }, host);
  const usualState = locateStateFolder({ ...host, env: { HOME: userHome(host) } });
  return {
    paths: [
      ...paths.flatMap((path) => loginPaths('secret', 'the kubeconfig', '/', path)),
      ...loginPaths('cache', 'your kubeconfigs', '/', locateKubeFolder(host)),
      ...loginPaths('rotating', 'a credential', host.cwd, options.tokenFile, options.clientKey),
      ...loginPaths('trusted', "a cluster's CA", host.cwd, options.certificateAuthority),
      ...files.flatMap(pathsOfFile),
      ...plugins.flatMap(ofPlugin),
      ...pathsOfAccounts(used, host),
      ...loginPaths('cache', "kubecred's own secrets", host.cwd, locateStateFolder(host)),
      ...loginPaths('secret', "kubecred's own secrets", host.cwd, usualState),
      ...loginPaths('secret', "the pod's service account", '/', host.serviceAccountDir),
    ],
    holdsLogin(name, value) {
      if (KUBECONFIG_VARIABLE.test(name) || secrets.some((secret) => value.includes(secret))) return true;
      // With these, a client would look for the pod's token in place of the kubeconfig.
      if (isInPod && name.startsWith('KUBERNETES_SERVICE_')) return true;
      if (accounts.isHomeVariable(name) || HARMLESS_VARIABLE.test(name)) return false;
      return used.some(({ variables }) => typeof variables === 'function' && variables(name));
    },
  };
}

/** What `--isolate` keeps out too, whether or not a kubeconfig leads to it. */
export function listOtherLogins({ files }: Kubeconfigs, host: Host): LoginPath[] {
  const stanzas = files.flatMap(({ users }) => [...users.values()].flatMap(({ fields }) => fields.exec ?? []));
  const environments = new Map(stanzas.map(({ env }) => [shapeOf({ command: '', args: [], env }), env]));
  // A stanza's variables may choose other files.
  const hosts = [[], ...environments.values()].map((env) => ({
    ...host,
    env: { ...host.env, ...Object.fromEntries(env.map(({ name, value }) => [name, value])) },
  }));
  const named = ['KUBERC', 'SSH_AUTH_SOCK'].flatMap((name) => {
    const value = envOf(host, name);
    return loginPaths('secret', `the path in ${name}`, '/', value && expandPath(value, host));
  });
  const home = userHome(host);
  return [
    ...loginPaths('parent', 'your home folder', host.cwd, home),
    ...loginPaths('parent', 'the folder of your session', host.cwd, envOf(host, 'XDG_RUNTIME_DIR')),
    ...loginPaths('secret', 'a folder of logins', home, '.minikube', '.ssh', ...SYSTEM_FOLDERS),
    ...named,
    ...pathsOfAccounts(
      hosts.flatMap((each) => VENDORS.map((account) => account(each))),
      host,
    ),
    ...loginPaths('secret', 'the memory of other processes', '/', '/proc', '/dev/mem'),
  ];
}

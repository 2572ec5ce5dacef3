import * as v from 'valibot';
import { usageError } from '../core/error.js';
import type { Host } from '../core/host.js';
import { checkNames, checkTypes, FLAG, MILLISECONDS, type OptionNames, TEXT, TEXTS } from '../core/options.js';
import { namesKubeconfig, type SelectOptions } from '../kubeconfig/select.js';
import { parseCredentials } from '../kubeconfig/supplied.js';
import type { TargetOptions } from '../kubeconfig/target.js';

/**
 * Where the cluster is and how to log in. An unknown option is an error, and so is a login that is given but empty.
 *
 * @example
 * const options: ConnectOptions = { server, certificateAuthority: 'ca.crt', tokenFile: 'token' };
 */
export interface ConnectOptions extends TargetOptions {
  /** Milliseconds that a request may take, its body included. By default there is no limit, as a watch needs. */
  readonly requestTimeout?: number;
  /** Milliseconds for an exec plugin (three minutes by default) or a credentials function (30 s). 0 is no limit. */
  readonly execTimeout?: number;
  /** Replaces parts of the surroundings: the environment, the working directory, tracing and more. */
  readonly host?: Partial<Host>;
}

export const CONNECT_OPTIONS: OptionNames<ConnectOptions> = {
  kubeconfig: true,
  kubeconfigText: true,
  trusted: true,
  credentials: true,
  context: true,
  cluster: true,
  user: true,
  namespace: true,
  server: true,
  certificateAuthority: true,
  certificateAuthorityData: true,
  clientCertificate: true,
  clientKey: true,
  tokenFile: true,
  tlsServerName: true,
  insecureSkipTlsVerify: true,
  as: true,
  asGroups: true,
  asUid: true,
  requestTimeout: true,
  execTimeout: true,
  host: true,
};

const HOST_OPTIONS: OptionNames<Host> = {
  env: true,
  cwd: true,
  platform: true,
  clock: true,
  interactive: true,
  serviceAccountDir: true,
  lookup: true,
  onEvent: true,
  onHelperStderr: true,
  openUrl: true,
  showCode: true,
};

const TEXT_OPTIONS = [
  'context',
  'cluster',
  'user',
  'namespace',
  'server',
  'certificateAuthority',
  'clientCertificate',
  'clientKey',
  'tokenFile',
  'tlsServerName',
  'as',
  'asUid',
] as const;

const LOGINS = ['credentials', 'tokenFile', 'clientCertificate'] as const;

const EXCLUSIVE = [
  ['kubeconfig', 'kubeconfigText'],
  ['certificateAuthority', 'certificateAuthorityData'],
  ['credentials', 'tokenFile'],
  ['credentials', 'clientCertificate'],
  ['credentials', 'clientKey'],
  ['credentials', 'user'],
] as const;

export function checkOptions(options: ConnectOptions): void {
  if (typeof options !== 'object' || options === null) {
    throw usageError('the options must be an object', "Write it like connect({ context: 'prod' }).");
  }
  checkTypes(options, TEXT, ...TEXT_OPTIONS);
  checkTypes(options, TEXTS, 'asGroups');
  checkTypes(options, ['a path, or false', v.union([TEXT[1], v.literal(false)])], 'kubeconfig');
  checkTypes(options, ['a string', v.string()], 'kubeconfigText');
  checkTypes(
    options,
    ['PEM, or base64 of PEM', v.union([v.string(), v.instance(Uint8Array)])],
    'certificateAuthorityData',
  );
  checkTypes(options, FLAG, 'insecureSkipTlsVerify', 'trusted');
  const { credentials } = options;
  // Even an empty value must not fall back on a kubeconfig's login.
  if (credentials !== undefined && typeof credentials !== 'function')
    parseCredentials(credentials, 'the option credentials');
  for (const [first, second] of EXCLUSIVE) {
    if (options[first] && options[second]) throw usageError(`${first} and ${second} are both set`, 'Pass only one.');
  }
  checkTypes(options, MILLISECONDS, 'requestTimeout', 'execTimeout');
}

function isEmpty(value: unknown): boolean {
  return value === undefined || value === null || (typeof value === 'string' && !value.trim());
}

/** Such a value most often comes from a variable that is not set. Left out, it would mean the current context's. */
function refuseEmpty(options: ConnectOptions): void {
  const refuse = (names: readonly (keyof ConnectOptions)[], fallback: string): void => {
    const name = names.find((each) => each in options && isEmpty(options[each]));
    if (name) throw usageError(`the option ${name} is empty`, `Give it a value. To use ${fallback}, leave it out.`);
  };
  const hasLogin = LOGINS.some((name) => !isEmpty(options[name]));
  if (!hasLogin) refuse([...LOGINS, 'clientKey'], "the kubeconfig's login");
  if (!options.kubeconfig) refuse(['kubeconfigText'], 'the usual kubeconfig');
  if (hasLogin && !namesKubeconfig(options) && !options.cluster)
    refuse(['server'], "the kubeconfig's or the pod's server");
}

/**
 * The options that a program has passed to `owner`, a function of the library. They are held to stricter rules than
 * flags, which work as kubectl's do: no mistake in them may lead to another cluster or another login.
 */
export function acceptOptions<Options extends ConnectOptions>(
  given: Options,
  names: OptionNames<Options>,
  owner: string,
): Options & SelectOptions {
  const inline = ['token', 'password'].find((name) => Object.hasOwn(given ?? {}, name));
  if (inline) throw usageError(`there is no ${inline} option`, 'Pass credentials: { token }, or tokenFile.');
  checkNames(given, names, owner);
  if (given.host !== undefined) checkNames(given.host, HOST_OPTIONS, 'host');
  refuseEmpty(given);
  // By name, since spreading would lose what the object inherits.
  const entries = Object.keys(names).flatMap((name) => (name in given ? [[name, Reflect.get(given, name)]] : []));
  return { ...Object.fromEntries(entries), loginStaysWithServer: true };
}

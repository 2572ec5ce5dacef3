import * as v from 'valibot';
import { usageError } from '../core/error.js';
import type { Host } from '../core/host.js';
import { checkTypes, FLAG, MILLISECONDS, TEXT, TEXTS } from '../core/options.js';
import { parseCredentials } from '../kubeconfig/supplied.js';
import type { TargetOptions } from '../kubeconfig/target.js';

export interface ConnectOptions extends TargetOptions {
  /** Milliseconds that a request may take, its body included. By default there is no limit, as a watch needs. */
  readonly requestTimeout?: number;
  /** Milliseconds for an exec plugin (three minutes by default) or a credentials function (30 s). 0 is no limit. */
  readonly execTimeout?: number;
  /** Replaces parts of the surroundings: the environment, the working directory, tracing and more. */
  readonly host?: Partial<Host>;
}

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
  const inline = ['token', 'password'].find((name) => name in options);
  if (inline) throw usageError(`there is no ${inline} option`, 'Pass credentials: { token }, or tokenFile.');
}

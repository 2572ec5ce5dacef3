import { usageError } from '../core/error.js';
import type { Host } from '../core/host.js';
import { checkTypes, FLAG, MILLISECONDS, TEXT, TEXTS } from '../core/options.js';
import type { TargetOptions } from '../kubeconfig/target.js';

export interface ConnectOptions extends TargetOptions {
  /** Milliseconds that a request may take, its body included. By default there is no limit, as a watch needs. */
  readonly requestTimeout?: number;
  /** Milliseconds that an exec plugin may run. Three minutes by default; 0 is no limit. */
  readonly execTimeout?: number;
  /** Replaces parts of the surroundings: the environment, the working directory, tracing and more. */
  readonly host?: Partial<Host>;
}

const TEXT_OPTIONS = [
  'kubeconfig',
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

export function checkOptions(options: ConnectOptions): void {
  if (typeof options !== 'object' || options === null) {
    throw usageError('the options must be an object', "Write it like connect({ context: 'prod' }).");
  }
  checkTypes(options, TEXT, ...TEXT_OPTIONS);
  checkTypes(options, TEXTS, 'asGroups');
  checkTypes(options, FLAG, 'insecureSkipTlsVerify');
  checkTypes(options, MILLISECONDS, 'requestTimeout', 'execTimeout');
  const inline = ['token', 'password'].find((name) => name in options);
  if (inline) throw usageError(`there is no ${inline} option`, 'Put the token in a file, and pass tokenFile.');
}

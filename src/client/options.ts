import { usageError } from '../core/error.js';
import type { Host } from '../core/host.js';
import type { TargetOptions } from '../kubeconfig/target.js';

export interface ConnectOptions extends TargetOptions {
  /** Milliseconds that a request may take, its body included. By default there is no limit, as a watch needs. */
  readonly requestTimeout?: number;
  /** Milliseconds that an exec helper may run. Three minutes by default; 0 is no limit. */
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

/** An option that is left out fits. */
export function checkOption(name: string, value: unknown, expected: string, fits: (value: unknown) => boolean): void {
  if (value === undefined || fits(value)) return;
  throw usageError(`the option ${name} must be ${expected}`, `Pass ${expected}, or leave it out.`);
}

/** For callers without types. An option that was passed over in silence could mean acting as someone else. */
export function checkOptions(options: ConnectOptions): void {
  const check = (name: keyof ConnectOptions, expected: string, fits: (value: unknown) => boolean): void =>
    checkOption(name, options[name] ?? undefined, expected, fits);
  if (typeof options !== 'object' || options === null) {
    throw usageError('the options must be an object', "Write it like connect({ context: 'prod' }).");
  }
  const isText = (value: unknown): boolean => typeof value === 'string' && !value.includes('\0');
  for (const name of TEXT_OPTIONS) check(name, 'a string', isText);
  check('asGroups', 'a list of strings', (value) => Array.isArray(value) && value.every(isText));
  check('insecureSkipTlsVerify', 'true or false', (value) => typeof value === 'boolean');
  for (const name of ['requestTimeout', 'execTimeout'] as const) {
    check(name, 'a number of milliseconds', (value) => typeof value === 'number' && value >= 0);
  }
  const inline = ['token', 'password'].find((name) => name in options);
  if (inline) throw usageError(`there is no ${inline} option`, 'Put the token in a file, and pass tokenFile.');
}

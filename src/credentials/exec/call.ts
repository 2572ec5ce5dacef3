import { envOf, type Host } from '../../core/host.js';
import { commandFor } from '../../core/shell-command.js';
import type { ExecSpec } from '../../kubeconfig/target.js';

export type CallHost = Pick<Host, 'env' | 'platform'>;

/** How a kubeconfig calls its plugin. Never print a value that could be secret. */
export interface Call {
  readonly spec: ExecSpec;
  readonly host: CallHost;
  readonly program: string;
  readonly args: readonly string[];
  /** The value of the first of these flags that is given. */
  readonly flag: (...names: readonly string[]) => string | undefined;
  /** As the plugin sees it. */
  readonly variable: (name: string) => string | undefined;
  /** Whether the plugin inherits the variable from the shell, and not from exec.env. */
  readonly inherits: (name: string) => boolean;
  /** A line of a fix. A word without a value is left out. */
  readonly command: (...words: readonly (string | undefined)[]) => string;
}

/** A command without its folder and Windows extension, whichever system wrote it. */
export function programName(command: string): string {
  return command.replace(/^.*[\\/]/s, '').replace(/\.(?:exe|cmd|bat)$/i, '');
}

/** Windows matches the names of variables in any case. */
function variableKey(name: string, host: CallHost): string {
  return host.platform === 'win32' ? name.toUpperCase() : name;
}

/** The variables that a stanza's program gets. Of two with one name the last wins, as in Go's os/exec. */
export function stanzaEnv({ env }: ExecSpec, host: CallHost): Host['env'] {
  const entries = [...Object.entries(host.env), ...env.map(({ name, value }) => [name, value.reveal()] as const)];
  return Object.fromEntries(new Map(entries.map((entry) => [variableKey(entry[0], host), entry])).values());
}

/** The values of the variables or flags whose names suggest a secret. */
export function secretValues(entries: readonly (readonly (string | undefined)[])[]): string[] {
  return entries.flatMap(([name = '', value]) => (/secret|token|passw|key|credential/i.test(name) && value) || []);
}

/** The values of the flags whose names suggest a secret. */
export function secretArguments(args: readonly string[]): string[] {
  const flags = args.map((arg, index) => {
    const [, name, value = args[index + 1]] = /^(-[^=]*)(?:=(.*))?$/s.exec(arg) ?? [];
    return [name, value];
  });
  return secretValues(flags);
}

/** `--name=value`, if there is a value. */
export function withFlag(name: string, value: string | undefined): string | undefined {
  return value ? `${name}=${value}` : undefined;
}

export function callOf(spec: ExecSpec, host: CallHost): Call {
  const args = spec.args.map((arg) => arg.reveal());
  const own = (name: string): string | undefined =>
    spec.env.findLast((entry) => variableKey(entry.name, host) === variableKey(name, host))?.value.reveal();
  const valueOf = (name: string): string | undefined =>
    args.find((arg) => arg.startsWith(`${name}=`))?.slice(name.length + 1) ??
    (args.includes(name) ? args[args.indexOf(name) + 1] : undefined);
  return {
    spec,
    host,
    program: programName(spec.command),
    args,
    flag: (...names) => names.map(valueOf).find((value) => value !== undefined),
    variable: (name) => own(name) ?? envOf(host, name),
    inherits: (name) => own(name) === undefined && envOf(host, name) !== undefined,
    command: (...words) => `  ${commandFor(host, ...words.flatMap((word) => word ?? []))}`,
  };
}

const AWS_KEYS = ['AWS_ACCESS_KEY_ID', 'AWS_SECRET_ACCESS_KEY', 'AWS_SESSION_TOKEN', 'AWS_SECURITY_TOKEN'];

export function awsProfile({ flag, variable }: Call): string | undefined {
  return flag('--profile') ?? variable('AWS_PROFILE') ?? variable('AWS_DEFAULT_PROFILE');
}

/** The keys in the shell that an AWS plugin signs with. They win over AWS_PROFILE, but not over --profile. */
export function inheritedAwsKeys({ program, flag, inherits }: Call): string[] {
  return /^aws(?:2|-iam-authenticator)?$/.test(program) && !flag('--profile') ? AWS_KEYS.filter(inherits) : [];
}

import type { Origin } from '../../../core/error.js';
import type { Program, Setting } from './settings.js';
import type { Command } from './words.js';

/** Settings by the names of their flags, from one command line or one configuration file. */
export interface ProgramFlags {
  readonly values: ReadonlyMap<string, Setting>;
  /** Whether a flag that is not here is sure to be unset. */
  readonly isComplete: boolean;
  /** Where a flag that is missing belongs. */
  readonly origin?: Origin;
}

/** These never take the next word as their value. */
const SWITCHES = new Set(['anonymous-auth', 'authentication-token-webhook', 'enable-debugging-handlers']);

const NAMES: Readonly<Record<Program, RegExp>> = {
  'kube-apiserver': /(?:^|[/\\])(?:kube-)?apiserver(?:-(?:amd|arm)64)?(?:[:@]\S+)?$/,
  kubelet: /(?:^|[/\\])kubelet(?:-wrapper|\.exe|:v\d\S*)?$/,
};

/** Flags that identify a program where the file does not name it. */
const OWN_FLAGS: Readonly<Record<Program, RegExp>> = {
  'kube-apiserver':
    /^(?:etcd-servers|kubelet-(?:client-(?:certificate|key)|certificate-authority|preferred-address-types))$/,
  kubelet:
    /^(?:config|kubeconfig|bootstrap-kubeconfig|hostname-override|node-ip|node-labels|pod-manifest-path|cluster-dns|container-runtime-endpoint|authentication-token-webhook)$/,
};

/** Whether a word is the program's name, path or image. */
export function isNameOf(program: Program, text: string): boolean {
  return text.length < 1000 && !text.startsWith('--') && NAMES[program].test(text);
}

/** Reads flags as Kubernetes' programs do: `--a=b` or `--a b`, `_` for `-`, and the last one wins. */
export function parseProgramFlags(command: Command): ProgramFlags {
  const values = new Map<string, Setting>();
  let isComplete = true;
  for (let index = 0; index < command.length; index += 1) {
    const { text = '', origin } = command[index] ?? {};
    const [, written, inline] = /^--([\w-]+)(?:=(.*))?$/s.exec(text) ?? [];
    if (!written) {
      // A variable, a substitution or a template can represent any number of flags.
      if (/^(?:[$`]|\{[{%]|\.\.\.$|…$)/.test(text)) isComplete = false;
      continue;
    }
    const name = written.replaceAll('_', '-');
    const next = command[index + 1]?.text;
    const takesNext = inline === undefined && !SWITCHES.has(name) && next !== undefined && !next.startsWith('-');
    // After an unknown switch, a variable may be a value or further flags.
    if (takesNext && !next.startsWith('$')) index += 1;
    const value = (takesNext ? next : (inline ?? 'true')).trim();
    values.set(name, { value: SWITCHES.has(name) ? parseSwitch(value) : value, origin });
  }
  return { values, isComplete, origin: command[0]?.origin };
}

function parseSwitch(value: string): string {
  return /^(?:1|t|true)$/i.test(value) ? 'true' : /^(?:0|f|false)$/i.test(value) ? 'false' : value;
}

export function looksLike(program: Program, { values }: ProgramFlags): boolean {
  const has = (one: Program): boolean => [...values.keys()].some((name) => OWN_FLAGS[one].test(name));
  return has(program) && (program === 'kube-apiserver' || !has('kube-apiserver'));
}

function starts(program: Program, command: Command, flags: ProgramFlags): boolean {
  if (flags.values.size === 0) return false;
  // Many programs have --kubeconfig, but only an API server has --etcd-servers.
  if (flags.values.has('etcd-servers')) return program === 'kube-apiserver';
  if (command.some(({ text }) => isNameOf(program, text))) return true;
  const isBareList = command[0]?.text.startsWith('--') === true;
  const other = program === 'kubelet' ? 'kube-apiserver' : 'kubelet';
  return isBareList && (looksLike(program, flags) || !looksLike(other, flags));
}

/** The flags of the command that starts the program. Of several, such as `ps` lines, the one with the most. */
export function findFlags(program: Program, commands: readonly Command[]): ProgramFlags | undefined {
  const fitting = commands.flatMap((command) =>
    [parseProgramFlags(command)].filter((flags) => starts(program, command, flags)),
  );
  return fitting.sort((a, b) => b.values.size - a.values.size)[0];
}

/** The page that an API server with the feature ComponentFlagz serves. It picks its separator at random. */
export function parseFlagz(text: string, file?: string): ProgramFlags | undefined {
  if (!/^\s{0,9}(?:kube-)?apiserver flagz?s?\b/.test(text)) return undefined;
  const entries = text.split('\n').flatMap((row, index): [string, Setting][] => {
    const [, name, value = ''] = /^([a-z][\w-]*)(?:[:= ](.*))?$/.exec(row) ?? [];
    return name
      ? [[name, { value: value.trim(), origin: file === undefined ? undefined : { file, line: index + 1 } }]]
      : [];
  });
  return { values: new Map(entries), isComplete: false };
}

/** A flag's value, `unset` if it is sure to be unset, or nothing. */
export function settingOf({ values, isComplete, origin }: ProgramFlags, flag: string, unset = ''): Setting | undefined {
  return values.get(flag) ?? (isComplete ? { value: unset, origin } : undefined);
}

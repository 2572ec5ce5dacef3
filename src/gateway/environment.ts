// Which parts of a caller's surroundings can change who a login is: variables, the working directory, and files.
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { isAbsolute, join } from 'node:path';
import { ifPossible, MIB } from '../core/files.js';
import type { Host } from '../core/host.js';
import { awsAccount, googleAccount } from '../credentials/accounts.js';
import { findCommand } from '../credentials/exec/find-command.js';
import type { LoginFacts } from '../credentials/method.js';
import type { Target } from '../kubeconfig/target.js';

/**
 * The environment of a caller, sorted by name, with its working directory as `PWD`. It holds secrets, and can make a
 * plugin run any program, so it is never taken from a sandbox.
 */
export type Variables = Readonly<Record<string, string>>;

// A shell's own state, the look of a terminal, the number of a window, and what kubectl and awk add.
const IGNORED_NAMES =
  '_ SHLVL OLDPWD PS[0-4] PROMPT_COMMAND COLUMNS LINES LS_COLORS LSCOLORS COLORTERM COLORFGBG NO_COLOR TERM TERM_SESSION_ID ' +
  'TERM_PROGRAM TERM_PROGRAM_VERSION ITERM_SESSION_ID WT_SESSION WINDOWID WINDOW STY TMUX TMUX_PANE GNOME_TERMINAL_SCREEN ' +
  'GNOME_TERMINAL_SERVICE KONSOLE_DBUS_[A-Z]+ SHELL_SESSION_ID KITTY_(PID|WINDOW_ID) ALACRITTY_(LOG|SOCKET|WINDOW_ID) WEZTERM_PANE ' +
  'STARSHIP_SESSION_KEY SSH_TTY SSH_CLIENT SSH_CONNECTION GPG_TTY XDG_SESSION_ID INVOCATION_ID JOURNAL_STREAM SYSTEMD_EXEC_PID ' +
  'KUBECONFIG KUBECRED_RUN KUBERNETES_EXEC_INFO LC_ALL AWKPATH AWKLIBPATH';

/** The variables that cannot matter, as a POSIX extended regular expression that JavaScript reads the same way. */
export const IGNORED_VARIABLES = `^(${IGNORED_NAMES.replaceAll(' ', '|')})$`;

const IGNORED = new RegExp(IGNORED_VARIABLES);
const NAMES_A_PATH = /(?:_FILE|_FILE_OVERRIDE|DIR|_PATH|HOME|_APPLICATION_CREDENTIALS|_CERTIFICATE|_CONFIG)$/;
const NAMES_AN_ACCOUNT = /^\w+_(?:PROFILE|ACCOUNT|CONFIG_NAME)$/;
// With these, the settings of aws and gcloud run a program of the user's, which can read anything.
const RUNS_A_PROGRAM = /^\s*credential_process\s*=|"executable"\s*:/m;

export function namesAPath(name: string): boolean {
  return NAMES_A_PATH.test(name);
}

export function sortVariables(entries: readonly (readonly [string, string])[]): Variables {
  return Object.fromEntries(entries.toSorted(([first], [second]) => (first < second ? -1 : 1)));
}

export function variablesOf({ env, cwd }: Pick<Host, 'env' | 'cwd'>): Variables {
  // Windows matches names in any case.
  const spell = (name: string): string => (process.platform === 'win32' ? name.toUpperCase() : name);
  const entries = Object.entries(env).flatMap(([name, value]): [string, string][] =>
    value === undefined || IGNORED.test(spell(name)) ? [] : [[spell(name), value]],
  );
  return sortVariables([...entries.filter(([name]) => name !== 'PWD'), ['PWD', cwd]]);
}

/** The host with a caller's variables in place of its own. KUBECONFIG stays: it leads a plugin to the sources. */
export function withVariables(host: Host, variables: Variables): Host {
  const own = Object.entries(host.env).filter(([name]) => /^(?:KUBECONFIG|LC_ALL)$/.test(name));
  return {
    ...host,
    env: { ...Object.fromEntries(own), ...variables },
    // Callers in other folders may share the login after this one's has been removed.
    get cwd(): string {
      return variables.PWD && existsSync(variables.PWD) ? variables.PWD : host.cwd;
    },
  };
}

function runsAProgram(file: string): boolean {
  const stats = ifPossible(() => statSync(file, { throwIfNoEntry: false }));
  return Boolean(
    stats?.isFile() && stats.size < MIB && RUNS_A_PROGRAM.test(ifPossible(() => readFileSync(file, 'utf8')) ?? ''),
  );
}

/** Whether a variable can change who the login is. One that the stanza sets is the same for every caller. */
export function variableFilter({ variables, settings, stanza }: LoginFacts): (name: string) => boolean {
  if (variables === 'none') return () => false;
  const reads = variables === 'all' || settings.some(runsAProgram) ? (): boolean => true : variables;
  return (name) => reads(name) && !stanza?.env.some((fixed) => fixed.name === name);
}

/** Callers for whom these are the same can share a login. */
export function selectVariables(facts: LoginFacts, variables: Variables, host: Host): Variables {
  const matters = variableFilter(facts);
  const selected = Object.entries(variables).filter(([name]) => matters(name));
  const isRelative = (path: string): boolean => /^[^~]/.test(path) && !isAbsolute(path);
  if (selected.some(([name, value]) => namesAPath(name) && isRelative(value))) selected.push(['PWD', host.cwd]);
  // Of PATH, what counts for a known plugin is which copy it finds.
  const program = facts.program && !matters('PATH') && findCommand(facts.program, host)?.file;
  return sortVariables(program ? [...selected, ['PATH', program]] : selected);
}

/** The files whose change ends a login. A plugin that kubecred does not know often calls aws or gcloud. */
export function followedFiles({ auth }: Target, { variables, settings, stanza }: LoginFacts, host: Host): string[] {
  const pems = [auth.certificate?.cert, auth.certificate?.key].map((pem) => pem && 'file' in pem && pem.file);
  const named = stanza ? [stanza.command, ...stanza.args.map((arg) => arg.reveal().replace(/^--[\w-]+=/, ''))] : [];
  const guessed =
    variables === 'all'
      ? [...named.filter(isAbsolute), ...awsAccount(host).settings, ...googleAccount(host).settings]
      : [];
  return [...new Set([...settings, ...guessed, ...[auth.tokenFile, ...pems].flatMap((file) => file || [])])];
}

/** Changes when the file does, or a file directly in the folder. */
export function stampOf(path: string, isTop = true): string {
  const stats = ifPossible(() => statSync(path, { bigint: true, throwIfNoEntry: false }));
  if (!stats?.isDirectory()) return stats ? `${stats.ino} ${stats.size} ${stats.mtimeNs}` : '';
  const names = (isTop && ifPossible(() => readdirSync(path))) || [];
  return `/${names.map((name) => name + stampOf(join(path, name), false)).join()}`;
}

/** Those that name a profile or an account, which are safe to show. */
export function accountVariables(variables: Variables): [name: string, value: string][] {
  return Object.entries(variables).filter(([name]) => NAMES_AN_ACCOUNT.test(name));
}

/** What sets one identity apart from another. Only a profile or an account is shown with its value. */
export function differingVariables(variables: Variables, other: Variables): string[] {
  const shown = new Map(accountVariables(variables));
  return [...new Set([...Object.keys(variables), ...Object.keys(other)])]
    .filter((name) => variables[name] !== other[name])
    .map((name) => (shown.has(name) ? `${name}=${shown.get(name)}` : name in variables ? name : `no ${name}`));
}

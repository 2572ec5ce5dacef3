import { isAbsolute } from 'node:path';
import type { Host } from '../core/host.js';
import { redact } from '../core/redact.js';
import { selectsIdentity } from '../credentials/variables.js';

/**
 * The variables of a caller that decide who a login is, sorted by name. `PWD` is among them if one is a relative path.
 * They may hold secrets, and can make a plugin run any program, so they are never taken from a sandbox.
 */
export type Variables = Readonly<Record<string, string>>;

/** A POSIX extended regular expression, which JavaScript reads the same way. */
export const PATH_VARIABLES =
  '(_FILE|_FILE_OVERRIDE|DIR|_PATH|HOME|_APPLICATION_CREDENTIALS|(CLOUDSDK|BOTO|DIGITALOCEAN)_CONFIG)$';

const NAMES_A_PATH = new RegExp(PATH_VARIABLES);
const NAMES_A_SECRET = /SECRET|TOKEN|PASS|KEY|CREDENTIAL|AUTH|COOKIE|_PIN$/i;
const NAMES_AN_ACCOUNT = /^\w+_(?:PROFILE|ACCOUNT|CONFIG_NAME)$/;

export function identityVariables({ env, cwd }: Pick<Host, 'env' | 'cwd'>): Variables {
  const entries = Object.entries(env).flatMap(([name, value]): [string, string][] =>
    value !== undefined && selectsIdentity(name) ? [[name, value]] : [],
  );
  const isRelative = ([name, value]: [string, string]): boolean =>
    NAMES_A_PATH.test(name) && /^[^~]/.test(value) && !isAbsolute(value);
  if (entries.some(isRelative)) entries.push(['PWD', cwd]);
  return sortVariables(entries);
}

export function sortVariables(entries: readonly (readonly [string, string])[]): Variables {
  return Object.fromEntries(entries.toSorted(([first], [second]) => (first < second ? -1 : 1)));
}

/** The host with a caller's variables in place of its own. One that the caller has not set is removed. */
export function withVariables(host: Host, variables: Variables): Host {
  const others = Object.entries(host.env).filter(([name]) => !selectsIdentity(name));
  return { ...host, env: { ...Object.fromEntries(others), ...variables }, cwd: variables.PWD ?? host.cwd };
}

export function isSecretVariable(name: string, value: string): boolean {
  return (NAMES_A_SECRET.test(name) && !NAMES_A_PATH.test(name)) || redact(value) !== value;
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

import { createHash } from 'node:crypto';
import { usageError } from '../core/error.js';
import { quote } from '../core/text.js';

const LABEL = '[a-z\\d](?:[a-z\\d-]*[a-z\\d])?';

const RULES = {
  /** Namespaces. */
  label: {
    limit: 63,
    pattern: new RegExp(`^${LABEL}$`),
    advice: 'Use up to 63 lower-case letters, digits and "-", with a letter or digit at each end.',
  },
  /** Service accounts, Secrets and most other objects. */
  subdomain: {
    limit: 253,
    pattern: new RegExp(`^${LABEL}(?:\\.${LABEL})*$`),
    advice: 'Use up to 253 lower-case letters, digits, "-" and ".", with a letter or digit at each end.',
  },
  /** Roles and their bindings. */
  segment: {
    limit: 1024,
    pattern: /^(?!\.\.?$)[^/%\p{Cc}\p{Cs}]+$/u,
    advice: 'Use the name of one role, without "/" or "%".',
  },
  /** Users, groups and audiences, which are no objects and have no rules of their own. */
  text: {
    limit: 1024,
    pattern: /^(?!\s)[^\p{Cc}\p{Cs}]+(?<!\s)$/u,
    advice: 'Use up to 1024 characters on one line, with no space at either end.',
  },
} as const;

export type NameRule = keyof typeof RULES;

export function isValidName(rule: NameRule, name: unknown): name is string {
  return typeof name === 'string' && name.length <= RULES[rule].limit && RULES[rule].pattern.test(name);
}

export type ServiceAccountName = Readonly<Record<'namespace' | 'name', string>>;

/** The service account that has this user name: SplitUsername in k8s.io/apiserver/pkg/authentication/serviceaccount. */
export function parseServiceAccountUser(username = ''): ServiceAccountName | undefined {
  const [, namespace, name] = /^system:serviceaccount:([^:]+):([^:]+)$/.exec(username) ?? [];
  return isValidName('label', namespace) && isValidName('subdomain', name) ? { namespace, name } : undefined;
}

export function adviseName(rule: NameRule): string {
  return RULES[rule].advice;
}

/** Applies the API server's rule before anything is sent. `what` is the name's use, such as "service account". */
export function checkName(rule: NameRule, what: string, name: unknown): void {
  if (isValidName(rule, name)) return;
  throw usageError(`${quote(String(name))} is not a valid ${what} name`, RULES[rule].advice);
}

/**
 * A name that fits every rule and is the same on each run. It reads like `words`, and ends in a hash of them and of
 * `further`, so that different inputs never share it. Reruns find their objects by it, so it must never change.
 */
export function deriveName(words: readonly string[], further: readonly string[] = []): string {
  const hash = createHash('sha256')
    .update(JSON.stringify([words, further]))
    .digest('hex');
  const readable = ['kubecred', ...words].join('-').toLowerCase();
  return `${readable.replace(/[^a-z\d]+/g, '-').slice(0, 52)}-${hash.slice(0, 10)}`.replace('--', '-');
}

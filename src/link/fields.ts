// The checks that a record and a Link resource share.
import * as v from 'valibot';
import { isMapping } from '../core/encoding.js';
import { quote } from '../core/text.js';
import { type Labels, MANAGED_BY } from '../kube/manifests.js';
import { adviseName, isValidName, type NameRule } from '../kube/names.js';

const LABEL_PART = /^(?:[a-z\d](?:[\w.-]{0,61}[a-z\d])?)?$/i;

function isServer(text: string): boolean {
  const url = /^https:\/\/[^\s@?#\\\p{C}]{1,2000}$/u.test(text) ? URL.parse(text) : null;
  return Boolean(url?.hostname);
}

function isLabel([key, value]: [string, unknown]): boolean {
  const [name = '', prefix = 'none', ...more] = key.split('/').reverse();
  const isKey = name !== '' && LABEL_PART.test(name) && isValidName('subdomain', prefix) && more.length === 0;
  return isKey && typeof value === 'string' && LABEL_PART.test(value);
}

/** A string, and not a custom type, so that the CRD can be generated from it. */
export function textThat(isValid: (text: string) => boolean, advice: string): v.GenericSchema<string> {
  return v.pipe(v.string(advice), v.check(isValid, advice));
}

export function named(rule: NameRule): v.GenericSchema<string> {
  return textThat((name) => isValidName(rule, name), adviseName(rule));
}

export const serverField = textThat(isServer, 'Write it like https://HOST:6443, with no login and no query.');

export const tlsServerNameField = textThat((name) => /^[\w.:[\]-]{1,253}$/.test(name), 'Use a host name.');

export const labelsField = v.custom<Labels>(
  (labels) => isMapping(labels) && Object.entries(labels).every(isLabel),
  'Use Kubernetes labels, with quotes around a value such as "true" or "1".',
);

export const secretLabelsField = v.pipe(
  labelsField,
  v.check(
    (labels) => Object.keys(labels).every((key) => key !== MANAGED_BY && !key.startsWith('kubecred/')),
    `kubecred sets ${MANAGED_BY} and the labels under kubecred/ itself.`,
  ),
);

/** What is wrong with a field. Valibot's own message would quote the value. */
export function describeIssue(issue: v.BaseIssue<unknown>, field: string): string {
  if (issue.expected === 'never') return `has the unknown field ${quote(field)}`;
  return issue.input === undefined
    ? `lacks the field ${quote(field)}`
    : `has a value that is not valid in ${quote(field)}`;
}

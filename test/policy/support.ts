import { readFileSync } from 'node:fs';
import { stringify } from 'yaml';

export const RBAC = 'rbac.authorization.k8s.io/v1';

export const role = (namespace, ...rules) => ({
  apiVersion: RBAC,
  kind: namespace ? 'Role' : 'ClusterRole',
  metadata: { name: 'test', namespace },
  rules: rules.map((rule) => (rule.nonResourceURLs ? rule : { apiGroups: [''], ...rule })),
});

export const namespace = (name) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } });

export const yamlOf = (...objects) => objects.map((object) => stringify(object)).join('---\n');

export const readLines = (file) =>
  readFileSync(file, 'utf8')
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));

export { codeOf } from '../support/raised.js';

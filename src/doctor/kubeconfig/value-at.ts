import type { YamlPath } from '../../kubeconfig/yaml-lines.js';

/** What a path leads to in a document that no schema has accepted. */
export function valueAt(value: unknown, path: YamlPath): unknown {
  return path.reduce<unknown>(
    (parent, step) => (typeof parent === 'object' && parent !== null ? Reflect.get(parent, step) : undefined),
    value,
  );
}

import type { Repair } from '../observation.js';

/** A key, a position in a list, or the item of a list that has this name. */
export type Step = string | number | { readonly name: string };

/** One small change to a kubeconfig, at the value that `path` leads to. */
export type Change = { readonly path: readonly Step[] } & (
  | { readonly quote: true }
  /** Adds the key if it is absent. */
  | { readonly set: string | boolean }
  /** Renames the key, and with `to` replaces its value as well. */
  | { readonly rename: string; readonly to?: object }
);

export function editRepair(file: string, summary: string, changes: readonly Change[]): Repair {
  const edit = async (text: string): Promise<string> => (await import('./splice.js')).applyChanges(text, file, changes);
  return { kind: 'edit', file, summary, edit };
}

export function userPath(name: string, ...fields: readonly string[]): Step[] {
  return ['users', { name }, 'user', ...fields];
}

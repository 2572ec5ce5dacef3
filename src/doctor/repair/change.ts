import { type YamlEdit, editYaml, type Step } from '../../kubeconfig/edit.js';

/** A change that `--fix` can make. `summary` is an imperative that never holds a secret. */
export type Repair = {
  readonly file: string;
  readonly summary: string;
  /** The finding that calls for it, which is set when the finding is recorded. */
  readonly reason?: string;
} & (
  | { readonly kind: 'mode' | 'lock' }
  /** Gives the file's text from bytes that are not readable as they are. */
  | { readonly kind: 'unwrap'; readonly from: Buffer; readonly text: string }
  | { readonly kind: 'edit'; readonly edit: (text: string) => Promise<string> }
);

export function editRepair(file: string, summary: string, changes: readonly YamlEdit[]): Repair {
  return { kind: 'edit', file, summary, edit: async (text) => editYaml(text, file, changes) };
}

export function userPath(name: string, ...fields: readonly string[]): Step[] {
  return ['users', { name }, 'user', ...fields];
}

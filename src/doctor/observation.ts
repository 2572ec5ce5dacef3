export { attempt } from './result.js';

/** A change that `--fix` can make. `summary` is an imperative that never holds a secret. */
export type Repair = {
  readonly file: string;
  readonly summary: string;
  /** The finding that calls for it, filled in when that is filed. */
  readonly reason?: string;
} & (
  | { readonly kind: 'mode' | 'lock' }
  /** Gives the file's text from bytes that are not readable as they are. */
  | { readonly kind: 'unwrap'; readonly from: Buffer; readonly text: string }
  | { readonly kind: 'edit'; readonly edit: (text: string) => Promise<string> }
);

// What a program passes to a watch, and gets from it.
import type { KubecredError } from '../core/narrowed-error.js';
import type { OptionNames } from '../core/options.js';
import type { KubeObject } from './watch-requests.js';

/**
 * One change to one object.
 *
 * @example
 * const { type, object }: WatchEvent = event;
 */
export interface WatchEvent<Item = KubeObject> {
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED';
  /** For `DELETED`, its last known state. */
  readonly object: Item;
}

/**
 * How a watch ends, and what it reports beside its events.
 *
 * @example
 * kube.watch(path, { signal, onRetry: (error) => console.error(error.message), onSync: () => removeStaleFiles() });
 */
export interface WatchOptions {
  /** Ends the iteration, without an error. */
  readonly signal?: AbortSignal;
  /** Hears of each failure that the watch will try again after. */
  readonly onRetry?: (error: KubecredError) => void;
  /** Called once your loop has handled a whole list: the first, and each later one. The watch waits for its promise. */
  readonly onSync?: () => unknown;
}

export const WATCH_OPTIONS: OptionNames<WatchOptions> = { signal: true, onRetry: true, onSync: true };

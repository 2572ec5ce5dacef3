import { EVENT_ID, type Event } from 'js-yaml';
import { MIB } from '../core/files.js';

export const MAX_DEPTH = 100;
export const MAX_VALUES = 5_000_000;
export const MAX_ALIAS_BYTES = 64 * MIB;

// What a node costs beside its text, so that aliases of empty lists count too.
const NODE_BYTES = 64;

/** Counts line ends and commas, before parsing: tens of millions of tiny values would exhaust the heap. */
export function hasTooManyValues(text: string): boolean {
  if (text.length < MAX_VALUES) return false;
  let count = 0;
  for (const separator of ['\n', ',']) {
    for (let at = text.indexOf(separator); at >= 0; at = text.indexOf(separator, at + 1)) {
      if (++count > MAX_VALUES) return true;
    }
  }
  return false;
}

/** Whether the aliases, written out, would pass the limit. One that contains itself does. */
export function hasRunawayAliases(text: string, events: readonly Event[]): boolean {
  if (!events.some(({ type }) => type === EVENT_ID.ALIAS)) return false;
  const sizes = new Map<string, number>();
  const open: { anchor: string; start: number }[] = [];
  let total = 0;
  let added = 0;
  for (const event of events) {
    const anchor =
      'anchorStart' in event && event.anchorStart >= 0 ? text.slice(event.anchorStart, event.anchorEnd) : '';
    if (event.type === EVENT_ID.ALIAS) {
      total += sizes.get(anchor) ?? 0;
      added += sizes.get(anchor) ?? 0;
      if (added > MAX_ALIAS_BYTES) return true;
    } else if (event.type === EVENT_ID.SCALAR) {
      const size = NODE_BYTES + event.valueEnd - event.valueStart;
      sizes.set(anchor, size);
      total += size;
    } else if (event.type === EVENT_ID.POP) {
      const closed = open.pop();
      if (closed) sizes.set(closed.anchor, total - closed.start);
    } else {
      sizes.set(anchor, Infinity);
      open.push({ anchor, start: total });
      total += NODE_BYTES;
    }
  }
  return false;
}

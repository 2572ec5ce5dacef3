import { EVENT_ID, type Event, parseEvents, YAMLException } from 'js-yaml';
import { MIB } from '../core/files.js';

export const MAX_DEPTH = 100;
// A value costs about 200 bytes, so that any text is read within a 512 MB heap.
export const MAX_VALUES = 1_000_000;
export const MAX_ALIAS_BYTES = 64 * MIB;

// What a node costs beside its text, so that aliases of empty lists count too.
export const NODE_BYTES = 64;

const CHARACTERS_PER_VALUE = 256;
// Each counts as half a value. Text is joined from pieces at these, and an empty item or key is built from one alone.
const MARKS = ['\n', '\r', '\\', "''", '?'];

// js-yaml has no limit on size, so text that could fill the heap with its events is refused before it is parsed.
const MAX_POSSIBLE_EVENTS = 2_800_000;
const CHARACTERS_PER_EVENT = 48;
// Whatever starts a value. The first two take in a run that is text wherever it stands: a comment, or a quoted value.
const INDICATORS = /#(?<!\S#)[^"'\r\n]*|: "[^\s,\]}:#"'][^"'\r\n]*|\[\]|\{\}|[[{,?]|-\s|:(?!(?<=\w:)[\w/])/g;

export class TooManyValues extends Error {}

/** How often the marks occur. Counting stops above `most`. */
function count(text: string, marks: Iterable<string>, most: number): number {
  let found = 0;
  for (const mark of marks) {
    for (let at = text.indexOf(mark); at >= 0 && found <= most; at = text.indexOf(mark, at + mark.length)) found += 1;
  }
  return found;
}

function weigh(text: string): number {
  return text.length / CHARACTERS_PER_VALUE + count(text, MARKS, 2 * MAX_VALUES) / 2;
}

/** An indicator gives at most four events: the start and the end of a collection, a key and a value. */
function mayFillHeap(text: string): boolean {
  let events = text.length / CHARACTERS_PER_EVENT;
  // Most text is far below the limit even if each such character is an indicator, which is much quicker to count.
  if (events + 4 * count(text, '[{,?-:', MAX_POSSIBLE_EVENTS / 4) <= MAX_POSSIBLE_EVENTS) return false;
  for (const [found] of text.matchAll(INDICATORS)) {
    if (found.startsWith('#')) continue;
    events += found === ',' || found === '[]' || found === '{}' ? 2 : 4;
    if (events > MAX_POSSIBLE_EVENTS) return true;
  }
  return false;
}

/** Parses, or throws {@link TooManyValues}. A collection counts as two values. */
export function parseWithinLimits(text: string): { events: Event[]; size: number } {
  const weight = weigh(text);
  if (weight > MAX_VALUES || mayFillHeap(text)) throw new TooManyValues();
  const events = parseEvents(text, { maxDepth: MAX_DEPTH });
  if (weight + events.length > MAX_VALUES) throw new TooManyValues();
  return { events, size: weight + events.length };
}

/** js-yaml reports its limit on depth as it does any fault of syntax, but only that one moves with the limit. */
export function isDepthError(text: string, error: YAMLException): boolean {
  try {
    parseEvents(text, { maxDepth: 2 * MAX_DEPTH });
    return true;
  } catch (next) {
    return next instanceof YAMLException && next.mark?.position !== error.mark?.position;
  }
}

/** The bytes that writing out the aliases would add. It is infinite for one that contains itself. */
export function measureAliases(text: string, events: readonly Event[]): number {
  if (!events.some(({ type }) => type === EVENT_ID.ALIAS)) return 0;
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
      if (added > MAX_ALIAS_BYTES) break;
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
  return added;
}

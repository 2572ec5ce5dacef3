import { EVENT_ID, type Event, getScalarValue } from 'js-yaml';

export type YamlPath = readonly (string | number)[];

/** For each event that starts a node, the index just past that node. */
function findEnds(events: readonly Event[]): Int32Array {
  const ends = new Int32Array(events.length);
  const open: number[] = [];
  events.forEach(({ type }, index) => {
    if (type === EVENT_ID.POP) ends[open.pop() ?? 0] = index + 1;
    else if (type === EVENT_ID.SCALAR || type === EVENT_ID.ALIAS) ends[index] = index + 1;
    else open.push(index);
  });
  return ends;
}

function offsetOf(event: Event | undefined): number {
  if (event?.type === EVENT_ID.SCALAR) return event.valueStart;
  if (event?.type === EVENT_ID.ALIAS) return event.anchorStart;
  return event?.type === EVENT_ID.MAPPING || event?.type === EVENT_ID.SEQUENCE ? event.start : -1;
}

/**
 * Returns a function from a path to the line of its last key. Where the path leaves what is written, through an
 * alias or an absent key, that is the line of the last step that exists. Its indexes are built at the first call.
 */
export function createLineFinder(text: string, events: readonly Event[]): (path: YamlPath) => number {
  let ends: Int32Array | undefined;
  const childrenByParent = new Map<number, number[]>();
  const lineStarts = [0];

  function childrenOf(parent: number): number[] {
    ends ??= findEnds(events);
    let children = childrenByParent.get(parent);
    if (children) return children;
    children = [];
    for (let at = parent + 1; at < (ends[parent] ?? 0) - 1; at = ends[at] ?? Infinity) children.push(at);
    childrenByParent.set(parent, children);
    return children;
  }

  /** The event to point at, and the event of the value. A repeated key counts at its last occurrence. */
  function step(parent: number, key: string | number): (number | undefined)[] {
    const children = childrenOf(parent);
    if (events[parent]?.type === EVENT_ID.SEQUENCE) return [children[Number(key)], children[Number(key)]];
    const position = children.findLastIndex((at, index) => {
      const event = events[at];
      return index % 2 === 0 && event?.type === EVENT_ID.SCALAR && getScalarValue(text, event) === key;
    });
    return position < 0 ? [] : [children[position], children[position + 1]];
  }

  function lineAt(offset: number): number {
    for (let last = lineStarts.at(-1) ?? 0; last <= offset; lineStarts.push(last)) {
      last = text.indexOf('\n', last) + 1 || Infinity;
    }
    let [low, high] = [0, lineStarts.length - 1];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((lineStarts[middle] ?? Infinity) > offset) high = middle;
      else low = middle + 1;
    }
    return low;
  }

  return (path) => {
    let node = 1; // after the event that opens the document
    let offset = Math.max(offsetOf(events[node]), 0);
    for (const key of path) {
      const [marker, value] = step(node, key);
      if (marker === undefined || value === undefined) break;
      offset = Math.max(offset, offsetOf(events[marker]));
      node = value;
    }
    return lineAt(offset);
  };
}

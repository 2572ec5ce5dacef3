import {
  COLLECTION_STYLE,
  EVENT_ID,
  getScalarValue,
  type MappingEvent,
  SCALAR_STYLE,
  type ScalarEvent,
  type SequenceEvent,
} from 'js-yaml';
import type { YamlDocument } from './yaml.js';

/** A value and the characters that it occupies. Offsets are in the document's text. */
export interface YamlNode {
  readonly kind: 'scalar' | 'alias' | 'map' | 'list';
  /** Just after the `:` or `-` that introduces it. */
  readonly lead: number;
  /** Where its anchor or tag starts, or else the value. */
  readonly outerStart: number;
  readonly start: number;
  readonly end: number;
  /** Whether it is written in brackets. */
  readonly flow?: boolean;
  /** A list's items, or a map's keys and values in turn. */
  readonly children: readonly YamlNode[];
  readonly scalar?: ScalarEvent;
  /** What an alias refers to. */
  readonly target?: YamlNode;
}

const GAP = /(?:\s+|#[^\r\n]*)*/y;
const NONE: readonly YamlNode[] = [];
const CLOSING: Readonly<Record<string, string>> = { '[': ']', '{': '}' };

/** The parser's events give where values start. This adds where they end, from the punctuation between them. */
export function readNodes({ text, events }: YamlDocument): YamlNode | undefined {
  const anchors = new Map<string, YamlNode>();
  let [index, cursor] = [1, 0];

  const next = (): number => {
    GAP.lastIndex = cursor;
    GAP.test(text);
    return GAP.lastIndex;
  };
  const pass = (mark: string | undefined): void => {
    const at = next();
    if (mark && text[at] === mark) cursor = at + 1;
  };

  const rangeOf = ({ valueStart, valueEnd, style }: ScalarEvent): [number, number] => {
    if (valueStart < 0) return [cursor, cursor];
    if (style === SCALAR_STYLE.PLAIN) return [valueStart, valueEnd];
    if (style === SCALAR_STYLE.SINGLE_QUOTED || style === SCALAR_STYLE.DOUBLE_QUOTED)
      return [valueStart - 1, valueEnd + 1];
    // A block scalar runs from its | or > to its last word.
    const start = next();
    return [start, start + text.slice(start, valueEnd).trimEnd().length];
  };

  const readChildren = (isMap: boolean, flow: boolean): YamlNode[] => {
    const children: YamlNode[] = [];
    while (events[index]?.type !== EVENT_ID.POP) {
      pass(isMap && children.length % 2 === 1 ? ':' : flow ? ',' : isMap ? undefined : '-');
      const child = read();
      if (!child) break;
      children.push(child);
    }
    index += 1;
    return children;
  };

  const readValue = (event: ScalarEvent | MappingEvent | SequenceEvent): YamlNode => {
    const lead = cursor;
    const outer = (start: number): number =>
      Math.min(start, ...[event.anchorStart - 1, event.tagStart].filter((offset) => offset >= 0));
    cursor = Math.max(cursor, event.anchorEnd, event.tagEnd);
    if (event.type === EVENT_ID.SCALAR) {
      const [start, end] = rangeOf(event);
      cursor = end;
      return { kind: 'scalar', lead, outerStart: outer(start), start, end, children: NONE, scalar: event };
    }
    const { start, style } = event;
    const [isMap, flow] = [event.type === EVENT_ID.MAPPING, style === COLLECTION_STYLE.FLOW];
    // The pair in `[a: b]` is a map without brackets.
    const closing = flow ? CLOSING[text.charAt(start)] : undefined;
    cursor = closing ? start + 1 : start;
    const children = readChildren(isMap, flow);
    if (closing) [',', closing].forEach(pass);
    return { kind: isMap ? 'map' : 'list', lead, outerStart: outer(start), start, end: cursor, flow, children };
  };

  function read(): YamlNode | undefined {
    const event = events[index++];
    if (!event || !('anchorStart' in event)) return undefined;
    const anchor = event.anchorStart < 0 ? undefined : text.slice(event.anchorStart, event.anchorEnd);
    if (event.type === EVENT_ID.ALIAS) {
      const [lead, start, end] = [cursor, event.anchorStart - 1, (cursor = event.anchorEnd)];
      return { kind: 'alias', lead, outerStart: start, start, end, children: NONE, target: anchors.get(anchor ?? '') };
    }
    const node = readValue(event);
    if (anchor) anchors.set(anchor, node);
    return node;
  }

  return read();
}

/** A scalar as it is written, without its quotes and whatever its type. */
export function scalarText(node: YamlNode | undefined, text: string): string | undefined {
  const { scalar } = node?.target ?? node ?? {};
  return scalar && getScalarValue(text, scalar);
}

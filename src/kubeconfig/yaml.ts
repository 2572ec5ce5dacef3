import { constructFromEvents, type Event, YAMLException } from 'js-yaml';
import { MIB } from '../core/files.js';
import {
  measureAliases,
  NODE_BYTES,
  MAX_ALIAS_BYTES,
  parseWithinLimits,
  isDepthError,
  MAX_DEPTH,
  MAX_VALUES,
  TooManyValues,
} from './yaml-limits.js';
import { createLineFinder, type YamlPath } from './yaml-lines.js';
import { KUBERNETES_SCHEMA } from './yaml-schema.js';

export interface YamlDocument {
  readonly value: unknown;
  /** The first document's text, as a strict parser accepts it. Its lines are those of the input. */
  readonly text: string;
  /** The documents after the first, unread. */
  readonly rest: string;
  readonly events: readonly Event[];
  /** Its values as the limit counts them, with its aliases written out. */
  readonly size: number;
  lineOf(path: YamlPath): number;
}

/** Why text is not YAML. The reason never quotes the text. */
export interface YamlProblem {
  readonly problem: 'syntax' | 'too-complex';
  readonly reason: string;
  readonly line?: number;
}

const LEADING_LINE = /(?:[ \t\r]*(?:#[^\n]*)?|%[^\n]*)\n/y;
// js-yaml's own words, which is why package.json allows no later minor release of it.
const UNDER_INDENTED = 'deficient indentation';
const UNKNOWN_ESCAPE = 'unknown escape sequence';
// Each repair parses the text again. This bounds the characters parsed in all.
const REPAIR_BUDGET = 32 * MIB;
const MAX_INDENTATION = 256;
// The alias limit bounds merge keys too.
const CONSTRUCTION = { schema: KUBERNETES_SCHEMA, maxTotalMergeKeys: -1 };

function firstDocumentEnd(text: string): number {
  let start = 0;
  for (LEADING_LINE.lastIndex = 0; LEADING_LINE.test(text); ) start = LEADING_LINE.lastIndex;
  const marker = /\n(?:---|\.\.\.)(?=\s|$)/g;
  marker.lastIndex = start;
  const found = marker.exec(text);
  return found ? found.index + 1 : text.length;
}

/** Fixes what Go accepts and people write, but the specification forbids. Every line stays where it is. */
function repair(text: string, { reason, mark }: YAMLException): string | undefined {
  if (!mark || mark.position >= text.length) return undefined;
  const { position } = mark;
  // A \' between double quotes.
  if (text.startsWith("\\'", position - 1) && reason === UNKNOWN_ESCAPE) {
    return text.slice(0, position - 1) + text.slice(position);
  }
  if (reason !== UNDER_INDENTED) return undefined;
  // A closing bracket, or the rest of a quoted string, too far left. White space means nothing there.
  const lineStart = position - mark.column;
  // Where this much indentation has not helped, more will not.
  if (mark.column > MAX_INDENTATION) return undefined;
  return `${text.slice(0, lineStart)}${' '.repeat(32)}${text.slice(lineStart)}`;
}

function parseLeniently(input: string): { text: string; events: Event[]; size: number } | YamlProblem {
  let text = input;
  let first: YAMLException | undefined;
  for (let spent = 0; ; spent += text.length) {
    try {
      return { text, ...parseWithinLimits(text) };
    } catch (error) {
      if (!(error instanceof YAMLException)) throw error;
      if (error.reason === UNDER_INDENTED) first ??= error;
      const repaired = spent > REPAIR_BUDGET ? undefined : repair(text, error);
      if (repaired !== undefined) {
        text = repaired;
        continue;
      }
      if (!isDepthError(text, error)) throw first ?? error;
      const reason = `it nests deeper than the limit of ${MAX_DEPTH} levels`;
      return { ...describe(error), problem: 'too-complex', reason };
    }
  }
}

function describe(error: unknown): YamlProblem {
  if (error instanceof TooManyValues) {
    return { problem: 'too-complex', reason: `it has more than the limit of ${MAX_VALUES} values` };
  }
  if (!(error instanceof YAMLException)) return { problem: 'syntax', reason: 'it cannot be parsed' };
  const line = error.mark && error.mark.line + 1;
  if (error.reason === UNDER_INDENTED) {
    return { problem: 'syntax', reason: 'a bracket or quote opened before this line is not closed', line };
  }
  // Some reasons end by quoting an alias or a tag, which may be a token that starts with * or !.
  return { problem: 'syntax', reason: error.reason.replace(/\s*(?:"|!<|: ).*/s, ''), line };
}

/** Reads the first document of YAML or JSON text, as kubectl does. */
export function parseYaml(input: string): YamlDocument | YamlProblem {
  const tooComplex = (reason: string): YamlProblem => ({ problem: 'too-complex', reason });
  const end = firstDocumentEnd(input);
  try {
    const parsed = parseLeniently(input.slice(0, end));
    if ('problem' in parsed) return parsed;
    const { text, events, size: written } = parsed;
    const aliasBytes = measureAliases(text, events);
    if (aliasBytes > MAX_ALIAS_BYTES) {
      return tooComplex(`its aliases expand past the limit of ${MAX_ALIAS_BYTES / MIB} MiB`);
    }
    const [value] = constructFromEvents(events, { ...CONSTRUCTION, source: text, json: true });
    const size = written + aliasBytes / NODE_BYTES;
    return { value, text, events, size, rest: input.slice(end), lineOf: createLineFinder(text, events) };
  } catch (error) {
    return describe(error);
  }
}

/**
 * The line of a key that its map has already. {@link parseYaml} lets the last one win, as kubectl does, which drops
 * the first of two objects that have no "---" between them.
 */
export function findRepeatedKey({ text, events }: YamlDocument): number | undefined {
  try {
    constructFromEvents([...events], { ...CONSTRUCTION, source: text, json: false });
    return undefined;
  } catch (error) {
    return describe(error).line ?? 1;
  }
}

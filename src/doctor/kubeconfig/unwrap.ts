import { decodeEditable, isMapping } from '../../core/encoding.js';
import { MIB } from '../../core/files.js';
import { lineAt } from '../../core/text.js';
import { parseYaml } from '../../kubeconfig/yaml.js';
import { failure, type Result } from '../result.js';
import { findStrayKeys } from './keys.js';
import { decodeWide, MANGLINGS, type Mangling, TABS, WIDE_TEXT } from './manglings.js';

const MOST_LAYERS = 3;
// Each guess parses the text again.
const LARGEST_BYTES = 2 * MIB;
const BUDGET_CHARACTERS = 8 * MIB;

export function lineOfMatch(text: string, pattern: RegExp | undefined): number | undefined {
  const at = pattern ? text.search(pattern) : -1;
  return at < 0 ? undefined : lineAt(text, at);
}

export function hasEntries(value: unknown): boolean {
  if (!isMapping(value) || (value.kind ?? 'Config') !== 'Config') return false;
  return [value.clusters, value.users, value.contexts].some((list) => Array.isArray(list) && list.some(isMapping));
}

interface Unwrapped {
  readonly text: string;
  readonly layers: readonly Omit<Mangling, 'undo'>[];
}

function isSound({ text, layers }: Unwrapped): boolean {
  const document = parseYaml(text);
  if ('problem' in document || !hasEntries(document.value)) return false;
  // A wrong guess at the width of a tab gives valid YAML in which keys have changed places.
  return !layers.includes(TABS) || !findStrayKeys(document.value).some(({ under }) => under);
}

/** The shortest way back to a kubeconfig. */
function unwrap(bytes: Buffer): Unwrapped | undefined {
  const wide = decodeWide(bytes);
  const start = { text: wide ?? decodeEditable(bytes)?.text ?? '', layers: wide ? [WIDE_TEXT] : [] };
  if (wide && isSound(start)) return start;
  const seen = new Set([start.text]);
  let budget = BUDGET_CHARACTERS;
  const isWorthTrying = (text: string): boolean =>
    !seen.has(text) && (budget -= text.length) >= 0 && Boolean(seen.add(text));
  let guesses: Unwrapped[] = [start];
  for (let depth = 0; depth < MOST_LAYERS; depth++) {
    guesses = guesses.flatMap(({ text, layers }) =>
      MANGLINGS.flatMap((mangling) =>
        (mangling.sign?.test(text) === false ? [] : mangling.undo(text))
          .filter(isWorthTrying)
          .map((undone) => ({ text: undone, layers: [...layers, mangling] })),
      ),
    );
    const found = guesses.find(isSound);
    if (found) return found;
  }
  return undefined;
}

/** Names a mangling only when undoing it does give a kubeconfig. */
export function explainMangling(bytes: Buffer, file: string): Result | undefined {
  const { text, layers: [first, ...others] = [] } = (bytes.length <= LARGEST_BYTES && unwrap(bytes)) || {};
  if (!first || !text) return undefined;
  const summary = [first, ...others].map(({ remedy }) => remedy).join(', and ');
  return {
    ...failure(first.code, `the kubeconfig ${first.what}`, {
      origin: { file, line: lineOfMatch(decodeEditable(bytes)?.text ?? '', first.sign) },
      evidence: [...others.map(({ what }) => `Beneath that, it ${what}`), 'After decoding, it is a valid kubeconfig'],
      fix: first.advice,
    }),
    repair: { kind: 'unwrap', file, summary, from: bytes, text },
  };
}

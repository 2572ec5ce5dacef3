// Control characters, line separators, and the marks that reorder or hide text on a terminal.
export const UNPRINTABLE = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Cs}]/gu;
const NAMED_ESCAPES: Readonly<Record<string, string>> = { '\n': '\\n', '\r': '\\r', '\t': '\\t' };

function escapeCharacter(character: string): string {
  const hex = (character.codePointAt(0) ?? 0).toString(16);
  return NAMED_ESCAPES[character] ?? (hex.length <= 2 ? `\\x${hex.padStart(2, '0')}` : `\\u{${hex}}`);
}

/** Makes outside text safe for one line of a terminal: control characters are escaped and the length is bounded. */
export function printable(text: string, limit = 1000): string {
  const shown = text.length > limit ? `${text.slice(0, limit)}...` : text;
  return shown.replace(UNPRINTABLE, escapeCharacter);
}

/** As {@link printable}, but line breaks and tabs stay. */
export function printableLines(text: string, limit = 4000): string {
  const shown = text.length > limit ? `${text.slice(0, limit)}...` : text;
  return shown.replace(/[^\n\t]+/g, (part) => printable(part, Infinity));
}

/** A name inside a sentence. */
export function quote(name: string): string {
  return `"${printable(name, 200)}"`;
}

/** Names in a sentence, with the tail of a long list counted and not shown. */
export function listNames(names: Iterable<string>, limit = 8): string {
  const all = [...names];
  const shown = all.slice(0, limit).map(quote).join(', ');
  return all.length > limit ? `${shown} and ${all.length - limit} more` : shown || 'none';
}

/** The line, counted from 1, that holds the character at `offset`. */
export function lineAt(text: string, offset: number): number {
  return text.slice(0, offset).split('\n').length;
}

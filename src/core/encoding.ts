import { getBOMEncoding, legacyHookDecode } from '@exodus/bytes/encoding-lite.js';

/** The encodings that kubectl reads. */
export type TextEncoding = 'utf8' | 'utf8-bom' | 'utf16le' | 'utf16be';

const MARKED = { 'utf-8': 'utf8-bom', 'utf-16le': 'utf16le', 'utf-16be': 'utf16be' } as const;

/** UTF-8, or what a byte order mark says. */
export function decodeText(bytes: Buffer): string {
  return legacyHookDecode(bytes, 'utf-8');
}

/** For a file that may be written back. Returns nothing for binary data, and for bytes that {@link encodeText} would change. */
export function decodeEditable(bytes: Buffer): { text: string; encoding: TextEncoding } | undefined {
  const mark = getBOMEncoding(bytes);
  const [text, encoding] = [decodeText(bytes), mark ? MARKED[mark] : 'utf8'] as const;
  const isLossy = text.includes('\ufffd') && !encodeText(text, encoding).equals(bytes);
  return isLossy || text.includes('\0') ? undefined : { text, encoding };
}

export function encodeText(text: string, encoding: TextEncoding): Buffer {
  if (encoding === 'utf8') return Buffer.from(text);
  const bytes = Buffer.from(`\ufeff${text}`, encoding === 'utf8-bom' ? 'utf8' : 'utf16le');
  return encoding === 'utf16be' ? bytes.swap16() : bytes;
}

/** Returns `undefined` for text that is not JSON. The parser's own error quotes its input. */
export function parseJson(text: string, mapStrings?: (value: string) => string): unknown {
  try {
    return JSON.parse(text, mapStrings && ((_key, value) => (typeof value === 'string' ? mapStrings(value) : value)));
  } catch {
    return undefined;
  }
}

export function isMapping(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

import { isAscii, isUtf8 } from 'node:buffer';

/** The encodings that kubectl reads. UTF-16 is recognised by its byte order mark only. */
export type TextEncoding = 'utf8' | 'utf8-bom' | 'utf16le' | 'utf16be';

/** Returns nothing for bytes that are in none of these encodings. */
export function decodeText(bytes: Buffer): { text: string; encoding: TextEncoding } | undefined {
  const mark = bytes.subarray(0, 3).toString('hex');
  if (mark.startsWith('fffe') || mark.startsWith('feff')) {
    if (bytes.length % 2 !== 0) return undefined;
    const body = bytes.subarray(2);
    return mark.startsWith('fffe')
      ? { text: body.toString('utf16le'), encoding: 'utf16le' }
      : { text: Buffer.from(body).swap16().toString('utf16le'), encoding: 'utf16be' };
  }
  if (bytes.includes(0)) return undefined;
  if (isAscii(bytes)) return { text: bytes.toString('latin1'), encoding: 'utf8' };
  if (!isUtf8(bytes)) return undefined;
  return mark === 'efbbbf'
    ? { text: bytes.toString('utf8', 3), encoding: 'utf8-bom' }
    : { text: bytes.toString('utf8'), encoding: 'utf8' };
}

export function encodeText(text: string, encoding: TextEncoding): Buffer {
  if (encoding === 'utf8') return Buffer.from(text);
  const bytes = Buffer.from(`\ufeff${text}`, encoding === 'utf8-bom' ? 'utf8' : 'utf16le');
  return encoding === 'utf16be' ? bytes.swap16() : bytes;
}

/** For small files that hold a token or PEM, whichever editor or shell saved them. */
export function decodeLeniently(bytes: Buffer): string {
  return decodeText(bytes)?.text ?? bytes.toString('utf8');
}

/** Returns `undefined` for text that is not JSON. The parser's own error quotes its input. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

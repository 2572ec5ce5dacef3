// Reads a certificate's validity and subject straight from its DER (RFC 5280, section 4.1). OpenSSL also decodes the
// public key, at 0.4 ms a certificate, which is too slow for a list of thousands. Nothing here decides on trust.
import { pemBlocks } from './certificates.js';

export interface CertificateSummary {
  readonly user?: string;
  readonly groups: readonly string[];
  readonly startsAt: Date;
  readonly expiresAt: Date;
}

interface Element {
  readonly tag: number;
  readonly content: Buffer;
}

const TAGS = { version: 0xa0, utcTime: 0x17, teletexString: 0x14, bmpString: 0x1e };
const [COMMON_NAME, ORGANIZATION] = ['550403', '55040a'];

/** Throws a RangeError for a length that does not fit. */
function childrenOf(parent: Pick<Element, 'content'> | undefined): Element[] {
  const bytes = parent?.content ?? Buffer.alloc(0);
  const children: Element[] = [];
  for (let at = 0; at < bytes.length; ) {
    const first = bytes.readUInt8(at + 1);
    const lengthBytes = first < 0x80 ? 0 : first - 0x80;
    const start = at + 2 + lengthBytes;
    const end = start + (first < 0x80 ? first : bytes.readUIntBE(at + 2, lengthBytes));
    if (end > bytes.length) throw new RangeError('the element is cut short');
    children.push({ tag: bytes.readUInt8(at), content: bytes.subarray(start, end) });
    at = end;
  }
  return children;
}

function timeOf({ tag, content }: Element): Date {
  const text = content.toString('latin1');
  const century = tag === TAGS.utcTime ? (text < '50' ? '20' : '19') : '';
  const parts = /^(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)Z$/;
  return new Date(parts.test(century + text) ? (century + text).replace(parts, '$1-$2-$3T$4:$5:$6Z') : Number.NaN);
}

function textOf({ tag, content }: Element): string {
  if (tag === TAGS.bmpString) return Buffer.from(content).swap16().toString('utf16le');
  return content.toString(tag === TAGS.teletexString ? 'latin1' : 'utf8');
}

function summarize(der: Buffer): CertificateSummary | undefined {
  const [signed] = childrenOf(childrenOf({ content: der })[0]);
  const [, , , validity, subject] = childrenOf(signed).filter(({ tag }) => tag !== TAGS.version);
  const [startsAt, expiresAt] = childrenOf(validity).map(timeOf);
  if (!startsAt || !expiresAt || Number.isNaN(startsAt.getTime() + expiresAt.getTime())) return undefined;
  const attributes = childrenOf(subject).flatMap(childrenOf).map(childrenOf);
  const valuesOf = (id: string): string[] =>
    attributes.flatMap(([type, value]) => (value && type?.content.toString('hex') === id ? [textOf(value)] : []));
  return { user: valuesOf(COMMON_NAME).at(-1), groups: valuesOf(ORGANIZATION), startsAt, expiresAt };
}

/** Of the first certificate in the PEM. Nothing if there is none, or it is damaged. */
export function parseSummary(pem: string): CertificateSummary | undefined {
  const [block = ''] = pemBlocks(pem, /^CERTIFICATE$/);
  try {
    return summarize(Buffer.from(block.replace(/-----.+?-----/g, ''), 'base64'));
  } catch (error) {
    if (error instanceof RangeError) return undefined;
    throw error;
  }
}

// Reads a certificate's validity and subject straight from its DER (RFC 5280, section 4.1). OpenSSL also decodes the
// public key, at 0.4 ms a certificate, which is too slow for a list of thousands. Nothing here decides on trust.

export interface CertificateSummary {
  readonly user?: string;
  readonly groups: readonly string[];
  readonly startsAt: Date;
  readonly expiresAt: Date;
}

/** Where its content lies in the certificate. */
interface Element {
  readonly der: Buffer;
  readonly tag: number;
  readonly start: number;
  readonly end: number;
}

const TAGS = { version: 0xa0, utcTime: 0x17, teletexString: 0x14, bmpString: 0x1e };
const [COMMON_NAME, ORGANIZATION] = ['550403', '55040a'];

/** Throws a RangeError for a length that does not fit. */
function childrenOf(parent: Element | undefined): Element[] {
  const children: Element[] = [];
  for (let at = parent?.start ?? 0; parent && at < parent.end; ) {
    const { der } = parent;
    const first = der.readUInt8(at + 1);
    const lengthBytes = first < 0x80 ? 0 : first - 0x80;
    const start = at + 2 + lengthBytes;
    const end = start + (first < 0x80 ? first : der.readUIntBE(at + 2, lengthBytes));
    if (end > parent.end) throw new RangeError('the element is cut short');
    children.push({ der, tag: der.readUInt8(at), start, end });
    at = end;
  }
  return children;
}

function decode({ der, start, end }: Element, encoding: BufferEncoding): string {
  return der.toString(encoding, start, end);
}

function timeOf(element: Element): Date {
  const text = decode(element, 'latin1');
  const century = element.tag === TAGS.utcTime ? (text < '50' ? '20' : '19') : '';
  const [, year, month, day, ...time] = /^(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)Z$/.exec(century + text) ?? [];
  return new Date(Date.UTC(Number(year), Number(month) - 1, Number(day), ...time.map(Number)));
}

function textOf(element: Element): string {
  const { der, tag, start, end } = element;
  if (tag === TAGS.bmpString) return Buffer.from(der.subarray(start, end)).swap16().toString('utf16le');
  return decode(element, tag === TAGS.teletexString ? 'latin1' : 'utf8');
}

function summarize(der: Buffer): CertificateSummary | undefined {
  const [signed] = childrenOf(childrenOf({ der, tag: 0, start: 0, end: der.length })[0]);
  const [, , , validity, subject] = childrenOf(signed).filter(({ tag }) => tag !== TAGS.version);
  const [startsAt, expiresAt] = childrenOf(validity).map(timeOf);
  if (!startsAt || !expiresAt || Number.isNaN(startsAt.getTime() + expiresAt.getTime())) return undefined;
  const attributes = childrenOf(subject).flatMap(childrenOf).map(childrenOf);
  const valuesOf = (id: string): string[] =>
    attributes.flatMap(([type, value]) => (type && value && decode(type, 'hex') === id ? [textOf(value)] : []));
  return { user: valuesOf(COMMON_NAME).at(-1), groups: valuesOf(ORGANIZATION), startsAt, expiresAt };
}

/** Of the first certificate in the PEM. Nothing if there is none, or it is damaged. */
export function parseSummary(pem: string): CertificateSummary | undefined {
  const [, base64 = ''] = /-----BEGIN CERTIFICATE-----([^-]*)-----END CERTIFICATE-----/.exec(pem) ?? [];
  try {
    return summarize(Buffer.from(base64, 'base64'));
  } catch (error) {
    if (error instanceof RangeError) return undefined;
    throw error;
  }
}

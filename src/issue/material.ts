import { stat } from 'node:fs/promises';
import { formatMoment } from '../core/duration.js';
import { KubecredError, type Origin } from '../core/error.js';
import { MIB, readLimited } from '../core/files.js';
import type { Host } from '../core/host.js';
import { Secret } from '../core/secret.js';
import { printable } from '../core/text.js';
import { MISCOPIED } from '../credentials/miscopied.js';
import { checkToken } from '../credentials/static.js';
import { readNamedFile } from '../kubeconfig/named-files.js';
import { toBase64 } from '../kubeconfig/write.js';
import { notAfter, parseCertificates, parseClientCertificate } from '../pki/certificates.js';
import { jwtTime } from '../pki/jwt.js';
import { loadTrust } from '../transport/trust.js';

/** Fields of a new cluster or user, from files that were read and checked. */
export interface Material {
  readonly fields: Readonly<Record<string, string>>;
  readonly warnings: readonly string[];
}

export interface ReadOptions {
  readonly embed: boolean;
  readonly host: Host;
}

interface Source {
  readonly file: string;
  readonly text: string;
  /** The file's field, and the field and value that take its place when it is embedded. */
  readonly field: string;
  readonly inline: readonly [field: string, value: string];
}

/** Removes the indentation and the bare carriage returns that pasted PEM often has. */
export function tidyPem(text: string): string {
  return text.replace(/\r\n?/g, '\n').replace(/^[ \t]+/gm, '');
}

/** kubecred reads more than Go does, and the kubeconfig has to work in kubectl. */
async function reasonToEmbed({ file, text, field }: Source): Promise<string | undefined> {
  if (/^\/(?:dev\/(?:stdin|fd\/)|proc\/self\/)/.test(file) || !(await stat(file)).isFile())
    return 'it cannot be read again';
  if (!(await readLimited(file, 16 * MIB)).equals(Buffer.from(text))) {
    return 'kubectl reads only UTF-8 without a byte order mark';
  }
  const isMisformatted = field !== 'tokenFile' && /[^\n]-----(?:BEGIN|END) |\r(?!\n)/.test(text);
  return isMisformatted ? 'kubectl cannot read PEM that is indented or has these line endings' : undefined;
}

async function refer(source: Source, embed: boolean): Promise<Material> {
  const reason = embed ? undefined : await reasonToEmbed(source);
  if (!embed && !reason) return { fields: { [source.field]: source.file }, warnings: [] };
  const warnings = reason
    ? [`${printable(source.file)} was embedded, so later changes to it are not followed: ${reason}.`]
    : [];
  return { fields: Object.fromEntries([source.inline]), warnings };
}

function referToPem(field: string, file: string, text: string, clean: string, embed: boolean): Promise<Material> {
  return refer({ file, text, field, inline: [`${field}-data`, toBase64(clean)] }, embed);
}

function expiry(what: string, expiresAt: Date | undefined, { clock }: Host): Material {
  const hasExpired = expiresAt && expiresAt.getTime() <= clock.now();
  return { fields: {}, warnings: hasExpired ? [`The ${what} expired ${formatMoment(expiresAt, clock.now())}.`] : [] };
}

export function combine(...parts: readonly Material[]): Material {
  return {
    fields: Object.assign({}, ...parts.map(({ fields }) => fields)),
    warnings: parts.flatMap(({ warnings }) => warnings),
  };
}

export async function loadCa(file: string, { embed, host }: ReadOptions): Promise<Material> {
  const text = await readNamedFile('ca', file, undefined);
  const pem = (await loadTrust({ data: new Secret(tidyPem(text)), origin: { file } }, host)).anchors.join('');
  const latest = parseCertificates(pem).reduce((most, ca) => Math.max(most, notAfter(ca).getTime()), 0);
  return combine(
    await referToPem('certificate-authority', file, text, pem, embed),
    expiry('CA', new Date(latest), host),
  );
}

export async function loadCertificate(
  certFile: string,
  keyFile: string,
  { embed, host }: ReadOptions,
): Promise<Material> {
  const certText = await readNamedFile('client-certificate', certFile, undefined);
  const keyText = keyFile === certFile ? certText : await readNamedFile('client-key', keyFile, undefined);
  const origins = { cert: { file: certFile }, key: { file: keyFile } };
  const { certificate, expiresAt } = parseClientCertificate(tidyPem(certText), tidyPem(keyText), origins);
  return combine(
    await referToPem('client-certificate', certFile, certText, certificate.cert, embed),
    await referToPem('client-key', keyFile, keyText, certificate.key.reveal(), embed),
    expiry('client certificate', expiresAt, host),
  );
}

/** No server is asked, so common mistakes in copying a token are caught by their shape. */
export function parseToken(text: string, origin: Origin): string {
  const token = checkToken(text.trim(), 'the token', origin).reveal();
  const fix = 'Write the token alone, as the server issued it.';
  if (!token) throw new KubecredError('token-file-empty', 'the token is empty', { origin, fix });
  const mistake = MISCOPIED.find(([shape]) => shape.test(token));
  if (mistake) throw new KubecredError('token-malformed', `the token ${mistake[1]}`, { origin, fix: mistake[2] });
  return token;
}

export function inlineToken(token: string, host: Host): Material {
  return { ...expiry('token', jwtTime(token, 'exp'), host), fields: { token } };
}

export async function loadToken(file: string, { embed, host }: ReadOptions): Promise<Material> {
  const text = await readNamedFile('token-file', file, undefined);
  const token = parseToken(text, { file });
  const reference = await refer({ file, text, field: 'tokenFile', inline: ['token', token] }, embed);
  return combine(reference, expiry('token', jwtTime(token, 'exp'), host));
}

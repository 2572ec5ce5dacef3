// Removes the backups that hold no login of their own any more. Whatever cannot be shown to have ended is kept.
import { createPrivateKey, type X509Certificate } from 'node:crypto';
import { readdirSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { ifPossible } from '../core/files.js';
import { readPrivate } from '../core/private-folder.js';
import { parseKubeconfigBytes } from '../kubeconfig/parse.js';
import type { UserFields } from '../kubeconfig/schema.js';
import { notAfter, parseCertificates } from '../pki/certificates.js';
import { lifetimeOfToken } from './expiry.js';
import { keyOf } from './method.js';

const KEPT_MS = 30 * 86_400_000;

/** A certificate, a key, a token, or any other text that may be needed to log in. */
type Part = string;

function partsOfUser(fields: UserFields): Part[] {
  const { 'client-certificate-data': cert, 'client-key-data': key, token, ...others } = fields;
  const decode = (data: string): string => Buffer.from(data, 'base64').toString();
  return [decode(cert), decode(key), token, keyOf(others)].filter(Boolean);
}

function partsOf(file: string): Part[] | undefined {
  const bytes = readPrivate(file);
  const config = bytes && ifPossible(() => parseKubeconfigBytes(bytes, file));
  // Only the first document of a file is parsed.
  if (!config?.users.size || config.document.rest) return bytes && [bytes.toString()];
  return [...config.users.values()].flatMap(({ fields }) => partsOfUser(fields));
}

/** A key has ended once each of its certificates in the backups has. */
function hasEnded(part: Part, certificates: readonly X509Certificate[], now: number): boolean {
  if (!part.trimStart().startsWith('-----BEGIN ')) {
    return /^\S+$/.test(part.trim()) && (lifetimeOfToken(part.trim()).expiresAt?.getTime() ?? Infinity) < now;
  }
  const key = part.includes('PRIVATE KEY') ? ifPossible(() => createPrivateKey(part)) : undefined;
  if (!key && part.includes('PRIVATE KEY')) return false;
  const own = key ? certificates.filter((each) => each.checkPrivateKey(key)) : parseCertificates(part).slice(0, 1);
  return own.length > 0 && own.every((each) => notAfter(each).getTime() < now);
}

/** A backup goes after 30 days, once each part of its logins has expired or is in a later backup too. */
export function pruneBackups(folder: string, now: number): void {
  const backups = readdirSync(folder)
    .filter((name) => name.endsWith('.bak'))
    .map((name) => ({ file: join(folder, name), at: statSync(join(folder, name)).mtimeMs }));
  if (backups.every(({ at }) => now - at <= KEPT_MS)) return;
  const latestFirst = backups.sort((a, b) => b.at - a.at).map((each) => ({ ...each, parts: partsOf(each.file) }));
  const certificates = [...new Set(latestFirst.flatMap(({ parts = [] }) => parts))].flatMap(parseCertificates);
  const kept = new Set<Part>();
  for (const { file, at, parts } of latestFirst) {
    const isSpent = now - at > KEPT_MS && parts?.every((part) => kept.has(part) || hasEnded(part, certificates, now));
    if (isSpent) rmSync(file, { force: true });
    else for (const part of parts ?? []) kept.add(part);
  }
}

import { createPrivateKey, X509Certificate } from 'node:crypto';
import { join } from 'node:path';
import * as v from 'valibot';
import { parseJson } from '../core/encoding.js';
import { Secret } from '../core/secret.js';
import { withLock } from '../core/lock.js';
import { notAfter, notBefore } from '../pki/certificates.js';
import { createAuthority, type KeyPair, signCertificate } from '../pki/create.js';
import { ensurePrivateFolder, readPrivate, writePrivate } from '../core/private-folder.js';

/** What a gateway serves with, and the CA that its clients are told to trust. */
export interface LoopbackCertificate extends KeyPair {
  readonly ca: string;
}

/** Further names by which clients reach a gateway. */
export interface ExtraNames {
  readonly dnsNames?: readonly string[];
  readonly ipAddresses?: readonly string[];
}

const DAY_MS = 24 * 3_600_000;
const LIFE_MS = 3650 * DAY_MS;
// An agent keeps the certificate that it started with.
const RENEW_BEFORE_MS = 730 * DAY_MS;

const storedSchema = v.object({ version: v.literal(1), ca: v.string(), cert: v.string(), key: v.string() });

/** The CA's key is dropped once it has signed, so the CA can never vouch for anything else. */
export async function createLoopbackCertificate(extra: ExtraNames = {}): Promise<LoopbackCertificate> {
  const validity = { notBefore: new Date(Date.now() - DAY_MS), notAfter: new Date(Date.now() + LIFE_MS) };
  const authority = await createAuthority({ commonName: 'kubecred gateway CA', ...validity });
  const names = {
    commonName: 'kubecred gateway',
    dnsNames: ['localhost', ...(extra.dnsNames ?? [])],
    ipAddresses: ['127.0.0.1', ...(extra.ipAddresses ?? [])],
  };
  return { ...(await signCertificate(authority, { ...names, ...validity, usage: 'server' })), ca: authority.cert };
}

function loadStored(file: string): LoopbackCertificate | undefined {
  const text = readPrivate(file)?.toString() ?? '';
  try {
    const { ca, cert, key } = v.parse(storedSchema, parseJson(text));
    const leaf = new X509Certificate(cert);
    const isCurrent =
      notBefore(leaf).getTime() <= Date.now() && notAfter(leaf).getTime() > Date.now() + RENEW_BEFORE_MS;
    const isWhole = leaf.checkPrivateKey(createPrivateKey(key)) && leaf.verify(new X509Certificate(ca).publicKey);
    return isCurrent && isWhole ? { ca, cert, key: new Secret(key) } : undefined;
  } catch {
    return undefined;
  }
}

export function locateCertificate(stateFolder: string): string {
  return join(stateFolder, 'certificate.json');
}

/** Made once and kept, since making one takes several times as long as all else that `run` does. */
export async function loadLoopbackCertificate(stateFolder: string, signal?: AbortSignal): Promise<LoopbackCertificate> {
  const file = locateCertificate(ensurePrivateFolder(stateFolder));
  const stored = loadStored(file);
  if (stored) return stored;
  const made = await createLoopbackCertificate();
  const publish = async (): Promise<LoopbackCertificate> => {
    const rival = loadStored(file);
    if (!rival) writePrivate(file, JSON.stringify({ version: 1, ...made, key: made.key.reveal() }));
    return rival ?? made;
  };
  return withLock(file, publish, signal);
}

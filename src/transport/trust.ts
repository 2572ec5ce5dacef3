import fs from 'node:fs';
import { join } from 'node:path';
import tls from 'node:tls';
import { decodeText } from '../core/encoding.js';
import { KubecredError } from '../core/error.js';
import { MIB, readLimited } from '../core/files.js';
import { envOf, type Host } from '../core/host.js';
import { splitPathList } from '../kubeconfig/locate.js';
import { readPem } from '../kubeconfig/named-files.js';
import type { PemSource } from '../kubeconfig/target.js';
import { parseCertificates, pemBlocks } from '../pki/certificates.js';

/** The certificates that a server's may descend from. */
export interface Trust {
  /** One PEM block each. */
  readonly anchors: readonly string[];
  /** Absent for the system's roots. */
  readonly source?: PemSource;
}

/** For a route on which no certificate is verified. */
export const NO_TRUST: Trust = { anchors: [] };

const SYSTEM_BUNDLES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
  '/etc/ssl/cert.pem',
];

function readBundle(file: string): Promise<string[]> {
  return readLimited(file, 16 * MIB).then(
    (bytes) => pemBlocks(decodeText(bytes), /^CERTIFICATE$/),
    () => [],
  );
}

/** What Go trusts, which Node's own list leaves out, and what NODE_EXTRA_CA_CERTS adds. */
async function loadSystemAnchors(host: Host): Promise<string[]> {
  const listed = splitPathList(envOf(host, 'SSL_CERT_DIR') ?? '', host).map(async (dir) =>
    (await fs.promises.readdir(dir).catch(() => [])).map((name) => join(dir, name)),
  );
  const named = ['SSL_CERT_FILE', 'NODE_EXTRA_CA_CERTS'].flatMap((name) => envOf(host, name) ?? []);
  const added = await Promise.all([...named, ...(await Promise.all(listed)).flat()].map(readBundle));
  const installed = (await Promise.all(SYSTEM_BUNDLES.map(readBundle))).flat();
  // The stores of macOS and Windows can be read from Node 22.15 on.
  const { getCACertificates } = tls as { getCACertificates?: (kind: 'system') => string[] };
  const store = host.platform === 'linux' ? [] : (getCACertificates?.('system') ?? []);
  return [...new Set([...added.flat(), ...store, ...(installed.length > 0 ? installed : tls.rootCertificates)])];
}

export async function loadTrust(source: PemSource | undefined, host: Host): Promise<Trust> {
  if (!source) return { anchors: await loadSystemAnchors(host) };
  const pem = await readPem('ca', source);
  const anchors = parseCertificates(pem).map(String);
  if (anchors.length > 0) return { anchors, source };
  const subject = 'file' in source ? `the certificate authority ${source.file}` : 'the certificate authority data';
  throw new KubecredError('ca-invalid', `${subject} ${pem.trim() ? 'holds no PEM certificate' : 'is empty'}`, {
    origin: source.origin,
    evidence: pem.trimStart().startsWith('LS0tLS1CRUdJTi') ? ['It is base64-encoded twice'] : [],
    fix: "Use the cluster's CA, whose PEM starts with BEGIN CERTIFICATE. A -data field takes that PEM in base64, once.",
  });
}

const REREAD_AFTER_MS = 1000;

/** Returns the same object until the CA file changes. A replacement that cannot be used is passed over. */
export function followTrust(source: PemSource | undefined, host: Host): () => Promise<Trust> {
  let current: Promise<Trust> | undefined;
  let readAt = 0;
  const reread = async (previous: Promise<Trust>): Promise<Trust> => {
    const [old, next] = await Promise.allSettled([previous, loadTrust(source, host)]);
    if (next.status === 'rejected') return old.status === 'fulfilled' ? old.value : Promise.reject(next.reason);
    return old.status === 'fulfilled' && old.value.anchors.join() === next.value.anchors.join()
      ? old.value
      : next.value;
  };
  return () => {
    const now = host.clock.now();
    if (current && !(source && 'file' in source && Math.abs(now - readAt) >= REREAD_AFTER_MS)) return current;
    readAt = now;
    current = current ? reread(current) : loadTrust(source, host);
    return current;
  };
}

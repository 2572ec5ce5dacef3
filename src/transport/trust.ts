import fs from 'node:fs';
import { join } from 'node:path';
import tls from 'node:tls';
import { decodeText } from '../core/encoding.js';
import { KubecredError, systemCode } from '../core/error.js';
import { ifPossible, MIB, readLimited } from '../core/files.js';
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

// Go's crypto/x509, root_linux.go.
const SYSTEM_FILES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
  '/etc/pki/tls/cacert.pem',
  '/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem',
  '/etc/ssl/cert.pem',
];
const SYSTEM_DIRECTORIES = ['/etc/ssl/certs', '/etc/pki/tls/certs'];
const TRUST_VARIABLES = ['SSL_CERT_FILE', 'SSL_CERT_DIR', 'NODE_EXTRA_CA_CERTS'];

/** Counts the reads that failed only for the moment, as when file descriptors ran out. */
let passingFailures = 0;

function noteFailure(error: unknown): undefined {
  if (!/^(?:ENOENT|ENOTDIR|EISDIR|EACCES|ELOOP|EFBIG)$/.test(systemCode(error) ?? '')) passingFailures += 1;
  return undefined;
}

function hasStore({ platform }: Host): boolean {
  return platform === 'darwin' || platform === 'win32';
}

/** Has no value if the file cannot be read. */
function readBundle(file: string): Promise<string[] | undefined> {
  return readLimited(file, 16 * MIB).then((bytes) => pemBlocks(decodeText(bytes), /^CERTIFICATE$/), noteFailure);
}

async function readFirstBundle(files: readonly string[]): Promise<string[]> {
  for (const file of files) {
    const bundle = await readBundle(file);
    if (bundle) return bundle;
  }
  return [];
}

async function readDirectory(directory: string): Promise<string[]> {
  const entries = (await fs.promises.readdir(directory, { withFileTypes: true }).catch(noteFailure)) ?? [];
  const files = entries.filter((entry) => entry.isFile() || entry.isSymbolicLink());
  const bundles = await Promise.all(files.map(({ name }) => readBundle(join(directory, name))));
  return bundles.flatMap((bundle) => bundle ?? []);
}

/**
 * What Go trusts (crypto/x509, root_unix.go): the first file that can be read, and all files of the directories. Each
 * variable replaces its own list only. NODE_EXTRA_CA_CERTS adds to that, as in any Node program.
 */
async function loadSystemAnchors(host: Host): Promise<string[]> {
  const [file, directories, extra] = TRUST_VARIABLES.map((name) => envOf(host, name));
  const bundles = await Promise.all([
    readFirstBundle(file ? [file] : SYSTEM_FILES),
    ...(directories ? splitPathList(directories, host) : SYSTEM_DIRECTORIES).map(readDirectory),
  ]);
  // Node reads the stores of macOS and Windows from 22.15 on.
  const { getCACertificates } = tls as { getCACertificates?: (kind: 'system') => string[] };
  const store = hasStore(host) ? (getCACertificates?.('system') ?? []) : [];
  const found = [...bundles.flat(), ...store];
  // Node's own roots stand in for a store that cannot be read, and serve an image that has no roots at all.
  const hasNone = hasStore(host) ? store.length === 0 : found.length === 0 && !file && !directories;
  // Windows fetches a public root only when its own verifier first needs it, so a new machine's store has few.
  const usesBuiltIn = hasNone || host.platform === 'win32';
  const added = await readFirstBundle(extra ? [extra] : []);
  return [...new Set([...found, ...(usesBuiltIn ? tls.rootCertificates : []), ...added])];
}

let lastSystemTrust: { readonly key: string; readonly trust: Promise<Trust> } | undefined;

/** Reading and parsing the roots takes longer than a request, so they are kept until their files change. */
function loadSystemTrust(host: Host): Promise<Trust> {
  const [file, directories, extra] = TRUST_VARIABLES.map((name) => envOf(host, name));
  const filesOf = (directory: string): string[] =>
    (ifPossible(() => fs.readdirSync(directory)) ?? []).map((name) => join(directory, name));
  const listed = (directories ? splitPathList(directories, host) : SYSTEM_DIRECTORIES).flatMap(filesOf);
  const paths = [...(file ? [file] : SYSTEM_FILES), ...listed, ...(extra ? [extra] : [])];
  const changedAt = paths.map((path) => ifPossible(() => fs.statSync(path, { throwIfNoEntry: false })?.ctimeMs));
  // A system's store has no time of change, so it is read again each minute.
  const minute = hasStore(host) && Math.floor(Date.now() / 60_000);
  const key = JSON.stringify([host.platform, file, directories, paths, changedAt, minute, passingFailures]);
  if (lastSystemTrust?.key !== key) {
    // The same roots stay the same object, so that they are not parsed again.
    const trust = Promise.all([lastSystemTrust?.trust, loadSystemAnchors(host)]).then(([previous, anchors]) =>
      previous?.anchors.join() === anchors.join() ? previous : { anchors },
    );
    lastSystemTrust = { key, trust };
  }
  return lastSystemTrust.trust;
}

export async function loadTrust(source: PemSource | undefined, host: Host): Promise<Trust> {
  if (!source) return loadSystemTrust(host);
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

/** Returns the same object until the CA file changes. A replacement that cannot be used is ignored. */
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

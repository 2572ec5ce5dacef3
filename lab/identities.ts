import { generateKeyPairSync, randomBytes } from 'node:crypto';
import { createAuthority, type KeyPair, signCertificate } from '../src/pki/create.js';
import type { Scratch } from './scratch.js';
import { signLoopbackCertificate } from './servers.js';

export interface KeyPairFiles extends KeyPair {
  readonly certFile: string;
  readonly keyFile: string;
}

/** Only `admin` has rights from the start. */
const STATIC_USERS = ['admin', 'alice', 'bob', 'nobody', 'logs', 'execer', 'proxy'] as const;
export type StaticUser = (typeof STATIC_USERS)[number];

/** The keys, certificates and tokens that a cluster starts with. */
export interface Identities {
  readonly ca: KeyPairFiles;
  readonly serving: KeyPairFiles;
  readonly admin: KeyPair;
  readonly signingKey: string;
  readonly signingKeyFile: string;
  readonly staticTokens: Readonly<Record<StaticUser, string>>;
  readonly staticTokenFile: string;
}

export async function writeKeyPair(scratch: Scratch, name: string, pair: KeyPair): Promise<KeyPairFiles> {
  const certFile = await scratch.write(`pki/${name}.crt`, pair.cert);
  return { ...pair, certFile, keyFile: await scratch.write(`pki/${name}.key`, pair.key.reveal()) };
}

export async function createIdentities(scratch: Scratch): Promise<Identities> {
  const ca = await writeKeyPair(scratch, 'ca', await createAuthority({ commonName: 'lab-ca' }));
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const signingKey = privateKey.export({ type: 'sec1', format: 'pem' }).toString();
  const tokens = STATIC_USERS.map((user) => [user, `static-${randomBytes(16).toString('hex')}`] as const);
  const rows = tokens.map(([user, token]) => `${token},${user},${user}${user === 'admin' ? ',system:masters' : ''}\n`);
  return {
    ca,
    serving: await writeKeyPair(scratch, 'apiserver', await signLoopbackCertificate(ca, 'kube-apiserver')),
    admin: await signCertificate(ca, { commonName: 'admin', organizations: ['system:masters'], usage: 'client' }),
    signingKey,
    signingKeyFile: await scratch.write('pki/sa.key', signingKey),
    staticTokens: Object.fromEntries(tokens) as Record<StaticUser, string>,
    staticTokenFile: await scratch.write('pki/tokens.csv', rows.join('')),
  };
}

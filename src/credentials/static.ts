import { KubecredError, type Origin } from '../core/error.js';
import { Secret } from '../core/secret.js';
import { readNamedFile, readPem } from '../kubeconfig/named-files.js';
import { fitsInHeader } from '../kubeconfig/resolve-auth.js';
import type { AuthSpec, Target } from '../kubeconfig/target.js';
import { parseClientCertificate } from '../pki/certificates.js';
import { jwtTime } from '../pki/jwt.js';
import { NO_ACCOUNT } from './accounts.js';
import { type Credential, type CredentialSource, earliest } from './credential.js';
import { keyOf, type LoginMethod } from './method.js';

export function checkToken(token: string, where: string, origin: Origin | undefined): Secret {
  if (fitsInHeader(token)) return new Secret(token);
  const character = /[\r\n]/.test(token) ? 'a line break' : 'a control character';
  throw new KubecredError('token-invalid-characters', `${where} holds ${character}`, {
    origin,
    fix: 'Write the token alone, on one line. In YAML, "|" and ">" add a line break to its end.',
  });
}

async function readTokenFile(file: string, origin: Origin | undefined): Promise<string> {
  const token = (await readNamedFile('token-file', file, origin)).trim();
  if (token) return token;
  throw new KubecredError('token-file-empty', `the token file ${file} is empty`, {
    origin,
    fix: 'Write the token into it. If a command was meant to, look at why that failed.',
  });
}

/** The file's token wins. The inline one stands in for a file that has never been readable. */
async function loadToken({ token, tokenFile, origin }: AuthSpec, isFirst: boolean): Promise<Secret | undefined> {
  if (tokenFile) {
    const read = await readTokenFile(tokenFile, origin).catch((error: unknown) => {
      if (!token || !isFirst) throw error;
    });
    if (read) return checkToken(read, `the token in ${tokenFile}`, origin);
  }
  return token && checkToken(token.reveal(), 'the token', origin);
}

function createStaticSource(auth: AuthSpec): CredentialSource {
  // Parsing a key costs far more than reading it.
  let parsed: ({ pem: string } & ReturnType<typeof parseClientCertificate>) | undefined;
  return async (_signal, { replacing } = {}): Promise<Credential> => {
    if (auth.certificate) {
      const { cert, key } = auth.certificate;
      const [certPem, keyPem] = [await readPem('client-certificate', cert), await readPem('client-key', key)];
      const pem = certPem + keyPem;
      const origins = { cert: cert.origin, key: key.origin };
      if (parsed?.pem !== pem) parsed = { pem, ...parseClientCertificate(certPem, keyPem, origins) };
    }
    const token = await loadToken(auth, !replacing || replacing.token?.reveal() === auth.token?.reveal());
    const expiresAt = earliest(parsed?.expiresAt, token && jwtTime(token.reveal(), 'exp'));
    return { token, basic: auth.basic, certificate: parsed?.certificate, expiresAt };
  };
}

function secretFiles({ tokenFile, certificate }: AuthSpec): string[] {
  const key = certificate && 'file' in certificate.key ? certificate.key.file : undefined;
  return [tokenFile, key].filter((file) => file !== undefined);
}

/** A token, a password and a client certificate, inline or in files. */
export function staticMethod({ auth }: Target): LoginMethod {
  return {
    name: 'static',
    source: createStaticSource(auth),
    key: keyOf('static', auth.token, auth.tokenFile, auth.basic, auth.certificate),
    interaction: 'never',
    renewal: 'files',
    facts: () => ({ ...NO_ACCOUNT, stores: secretFiles(auth) }),
    describe: () => auth.tokenFile ?? '',
    advise: () => undefined,
  };
}

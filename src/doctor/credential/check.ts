import { formatMoment } from '../../core/duration.js';
import { KubecredError } from '../../core/error.js';
import type { Credential } from '../../credentials/credential.js';
import { createCredentials } from '../../credentials/methods.js';
import { readPem } from '../../kubeconfig/named-files.js';
import { isHttps } from '../../kubeconfig/resolve-endpoint.js';
import { describeCertificate, parseCertificates } from '../../pki/certificates.js';
import { attempt, fail, hasFailed, pass, type Result, skip, warn } from '../result.js';
import { examineEncoding, explainNamedFile, pemFileOf, streamNamedBy } from '../evidence/named-files.js';
import type { CheckState } from '../check.js';
import { withTrial } from '../trial/trial.js';
import { damagedTokenError } from './damage.js';
import { examineExpiry } from './expiry.js';
import { examinePlugin, examineRewrite } from './plugin.js';
import { examinePrecedence } from './precedence.js';
import { restoreToken } from './restore.js';
import { proposeRewrite } from './stanza.js';
import { readToken } from './token.js';

const TOKEN_KINDS = {
  'service-account': 'a service account token',
  jwt: 'a JWT',
  eks: 'an EKS token',
  opaque: 'a token',
};

function describe({ token, basic, certificate, expiresAt }: Credential, { target, method, host }: CheckState): Result {
  const { auth } = target;
  const [leaf] = parseCertificates(certificate?.cert ?? '');
  const parts = [
    ...(token ? [TOKEN_KINDS[readToken(token.reveal()).kind]] : []),
    ...(basic ? ['a user name and password'] : []),
    ...(leaf ? ['a client certificate'] : []),
  ];
  const source = method.describe();
  return pass(
    `${parts.join(' and ')}${source ? ` from ${source}` : ''}` || 'none is configured, and plain http would carry none',
    [
      ...(leaf ? [`The certificate is ${describeCertificate(leaf)}`] : []),
      ...(auth.token && auth.tokenFile ? ['The inline token is sent only if tokenFile is absent or blank'] : []),
      ...(expiresAt ? [`It expires ${formatMoment(expiresAt, host.clock.now())}`] : []),
    ],
  );
}

async function explainStored(error: KubecredError, state: CheckState): Promise<Result> {
  const restored = error.code === 'token-invalid-characters' && restoreToken(state);
  if (!restored) return explainNamedFile(error, state);
  const result = { ...fail(error), fix: restored.fix, repair: restored.repair };
  return withTrial(result, restored.adjustment, state, `Get a new token. ${error.fix}`);
}

/** A token, a certificate or the OIDC provider. */
async function examineStored(state: CheckState): Promise<Result[]> {
  const { target, method, host, options } = state;
  const { auth, unsentFiles } = target;
  const { address } = method.facts();
  if (options.offline && address) {
    return [skip(`the credential from ${method.describe()} is not fetched offline`, [`It would ask ${address}`])];
  }
  if (method.renewal === 'login') state.onProgress({ message: `checking ${method.describe()}` });
  // A fetch in the background opens no browser. It fails with advice to log in.
  const source: typeof method.source = (signal, context) => method.source(signal, { ...context, background: true });
  const cache = createCredentials({ ...method, source }, target, host);
  const credential = await attempt(async () => {
    const unsent = unsentFiles?.certificate;
    if (unsent?.cert) await readPem('client-certificate', unsent.cert);
    if (unsent?.key) await readPem('client-key', unsent.key);
    return cache.get(options.signal);
  }).finally(() => cache.close());
  if (credential instanceof KubecredError) return [await explainStored(credential, state)];
  state.credential = credential;
  const { cert, key } = auth.certificate ?? {};
  const files = new Map([
    [auth.tokenFile, auth.origin],
    [pemFileOf(cert), cert?.origin],
    [pemFileOf(key), key?.origin],
  ]);
  return [...files].flatMap(([file, origin]) => examineEncoding(file, origin, host));
}

async function obtain(state: CheckState): Promise<Result[]> {
  const { userError, target } = state;
  const rewrite = isHttps(target.endpoint) ? await attempt(() => proposeRewrite(state)) : undefined;
  if (rewrite instanceof KubecredError) return [fail(rewrite)];
  if (rewrite) return examineRewrite(rewrite, state);
  if (userError) return [fail(userError)];
  const { stanza, program } = state.method.facts();
  return stanza && program ? examinePlugin(stanza, state) : examineStored(state);
}

/** Gets the credential as a request would. Learns `credential`, even where kubectl could not get it. */
export async function checkCredential(state: CheckState): Promise<Result[]> {
  const stream = state.options.offline && streamNamedBy(state.target);
  if (stream) return [skip(`not checked offline, since ${stream} is a pipe or a device`)];
  const results = [...(state.userError ? [] : await examinePrecedence(state)), ...(await obtain(state))];
  if (!state.credential) return results;
  // The core reads a JWT's expiry, but not an EKS token's.
  const { token, expiresAt = readToken(token?.reveal() ?? '').expiresAt } = state.credential;
  const credential = (state.credential = { ...state.credential, expiresAt });
  results.push(...examineExpiry(credential, state));
  // Online, the server's answer decides whether an odd-looking token is a fault.
  const damage = state.options.offline && damagedTokenError(credential, state);
  if (damage) results.push(warn(damage));
  return hasFailed(results) ? results : [...results, describe(credential, state)];
}

import { formatMoment } from '../../core/duration.js';
import { KubecredError } from '../../core/error.js';
import type { Credential } from '../../credentials/credential.js';
import { createCredentials, resolveMethod } from '../../credentials/methods.js';
import { readNamedFile } from '../../kubeconfig/named-files.js';
import { isHttps } from '../../kubeconfig/resolve-endpoint.js';
import { describeCertificate, parseCertificates } from '../../pki/certificates.js';
import { type Claim, fail, pass, skip, warn } from '../finding.js';
import { damagedTokenError } from '../identity/unauthorized.js';
import { examineEncoding, explainNamedFile, fileOf } from '../named-files.js';
import { attempt, hasFailed } from '../observation.js';
import type { Visit } from '../visit.js';
import { examineExpiry } from './expiry.js';
import { examinePlugin, examineRewrite, type Obtained } from './plugin.js';
import { examinePrecedence } from './precedence.js';
import { proposeRewrite } from './stanza.js';
import { readToken } from './token.js';

const TOKEN_KINDS = {
  'service-account': 'a service account token',
  jwt: 'a JWT',
  eks: 'an EKS token',
  opaque: 'a token',
};

function describe({ token, basic, certificate, expiresAt }: Credential, { target, host }: Visit): Claim {
  const { auth } = target;
  const [leaf] = parseCertificates(certificate?.cert ?? '');
  const parts = [
    ...(token ? [TOKEN_KINDS[readToken(token.reveal()).kind]] : []),
    ...(basic ? ['a user name and password'] : []),
    ...(leaf ? ['a client certificate'] : []),
  ];
  const source = resolveMethod(target, host).describe();
  return pass(
    `${parts.join(' and ')}${source ? ` from ${source}` : ''}` || 'none is configured, and plain http would carry none',
    [
      ...(leaf ? [`The certificate is ${describeCertificate(leaf)}`] : []),
      ...(auth.token && auth.tokenFile ? ['The inline token is sent only if tokenFile is absent or blank'] : []),
      ...(expiresAt ? [`It expires ${formatMoment(expiresAt, host.clock.now())}`] : []),
    ],
  );
}

/** A token, a certificate or the OIDC provider. */
async function examineStored(visit: Visit): Promise<Obtained> {
  const { target, host, options } = visit;
  const { auth, unsentFiles } = target;
  const method = resolveMethod(target, host, options);
  const address = method.contacts?.();
  if (options.offline && address) {
    return {
      observations: [skip('the id-token needs a refresh, which is not done offline', [`It would ask ${address}`])],
    };
  }
  if (method.renewal === 'login') visit.onProgress({ message: `checking ${method.describe()}` });
  const cache = createCredentials(method, target, host);
  const credential = await attempt(async () => {
    const unsent = {
      'client-certificate': unsentFiles?.certificate?.cert,
      'client-key': unsentFiles?.certificate?.key,
    };
    for (const kind of ['client-certificate', 'client-key'] as const) {
      const file = fileOf(unsent[kind]);
      if (file) await readNamedFile(kind, file, unsent[kind]?.origin);
    }
    return cache.get(options.signal);
  }).finally(() => cache.close());
  if (credential instanceof KubecredError) return { observations: [explainNamedFile(credential, visit)] };
  const { cert, key } = auth.certificate ?? {};
  const files = new Map([
    [auth.tokenFile, auth.origin],
    [fileOf(cert), cert?.origin],
    [fileOf(key), key?.origin],
  ]);
  return { credential, observations: [...files].flatMap(([file, origin]) => examineEncoding(file, origin)) };
}

async function obtain(visit: Visit, userError: KubecredError | undefined): Promise<Obtained> {
  const { endpoint } = visit.target;
  const rewrite = isHttps(endpoint) ? await attempt(() => proposeRewrite(visit, userError)) : undefined;
  if (rewrite instanceof KubecredError) return { observations: [fail(rewrite)] };
  if (rewrite) return examineRewrite(rewrite, visit);
  if (userError) return { observations: [fail(userError)] };
  const { plugin } = resolveMethod(visit.target, visit.host);
  return plugin ? examinePlugin(plugin, visit) : examineStored(visit);
}

/** Gets the credential as a request would. It may be there although kubectl could not get it. */
export async function examineCredential(visit: Visit, userError?: KubecredError): Promise<Obtained> {
  const { credential: obtained, observations: seen } = await obtain(visit, userError);
  const observations = [...(userError ? [] : examinePrecedence(visit)), ...seen];
  if (!obtained) return { observations };
  // The core reads a JWT's expiry, but not an EKS token's.
  const credential = {
    ...obtained,
    expiresAt: obtained.expiresAt ?? readToken(obtained.token?.reveal() ?? '').expiresAt,
  };
  observations.push(...examineExpiry(credential, visit));
  // Online, the server's answer decides whether an odd-looking token is a fault.
  const damage = visit.options.offline && damagedTokenError(credential, visit);
  if (damage) observations.push(warn(damage));
  return {
    credential,
    observations: hasFailed(observations) ? observations : [...observations, describe(credential, visit)],
  };
}

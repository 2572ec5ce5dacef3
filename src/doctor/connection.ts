import type { X509Certificate } from 'node:crypto';
import { KubecredError } from '../core/error.js';
import type { Credential } from '../credentials/credential.js';
import { readPem } from '../kubeconfig/named-files.js';
import { isHttps } from '../kubeconfig/resolve-endpoint.js';
import { formatAddress } from '../transport/address.js';
import { dialRoute } from '../transport/dial.js';
import { createTlsSettings, handshake, type TlsSettings } from '../transport/handshake.js';
import { needsTrust, resolveRoute, type Route } from '../transport/route.js';
import { loadTrust, NO_TRUST, type Trust } from '../transport/trust.js';
import { fail, skip } from './finding.js';
import type { Ledger } from './ledger.js';
import { examineEncoding, explainNamedFile, fileOf } from './named-files.js';
import { describeConnection, explainNetwork } from './network.js';
import { attempt } from './observation.js';
import { describeTls, explainTls } from './tls.js';
import type { Visit } from './visit.js';

/** The authorities that kubectl would trust. Nothing, if the configured one cannot be used. */
async function examineTrust(route: Route, visit: Visit, ledger: Ledger): Promise<Trust | undefined> {
  const { target, host } = visit;
  const { certificateAuthority: source } = target.endpoint;
  const trust = await attempt(async () => {
    const unsent = target.unsentFiles?.certificateAuthority;
    if (unsent) await readPem('ca', unsent);
    if (!needsTrust(route)) return NO_TRUST;
    return loadTrust(source, { ...host, env: { ...host.env, NODE_EXTRA_CA_CERTS: undefined } });
  });
  if (trust instanceof KubecredError) ledger.add('tls', explainNamedFile(trust, visit));
  else ledger.add('tls', ...examineEncoding(fileOf(source), source?.origin));
  return trust instanceof KubecredError ? undefined : trust;
}

async function peekAtCertificates(
  route: Route,
  trust: Trust,
  { host, timeout, options }: Visit,
): Promise<readonly X509Certificate[]> {
  const limits = { signal: options.signal, timeout };
  const tls = createTlsSettings(trust);
  const unverified = { ...route, endpoint: { ...route.endpoint, insecure: true } };
  const result = await attempt(async () =>
    handshake(await dialRoute(route, { host, tls, ...limits }), unverified, tls, limits),
  );
  if (result instanceof KubecredError) return [];
  result.socket.destroy();
  return result.chain;
}

async function examineDial(
  route: Route,
  tls: TlsSettings,
  isTrustUsable: boolean,
  visit: Visit,
  ledger: Ledger,
): Promise<boolean> {
  const limits = { signal: visit.options.signal, timeout: visit.timeout };
  visit.onProgress({ message: `connecting to ${formatAddress(route)}` });
  const socket = await attempt(() => dialRoute(route, { host: visit.host, tls, ...limits }));
  if (socket instanceof KubecredError) {
    ledger.add('network', explainNetwork(socket, route, visit));
    return false;
  }
  ledger.add('network', describeConnection(route, visit));
  if (!route.secure || !isTrustUsable) {
    socket.destroy();
    return isTrustUsable;
  }
  visit.onProgress({ message: `waiting for ${formatAddress(route)} to finish TLS` });
  const secured = await attempt(() => handshake(socket, route, tls, limits));
  if (secured instanceof KubecredError) {
    ledger.add('tls', ...(await explainTls(secured, () => peekAtCertificates(route, tls.trust, visit), visit)));
    return false;
  }
  secured.socket.destroy();
  ledger.add('tls', ...describeTls(secured.chain[0], visit));
  return true;
}

/** The network and TLS hops. Returns whether a request can be sent. */
export async function examineConnection(
  visit: Visit,
  credential: Credential | undefined,
  ledger: Ledger,
): Promise<boolean> {
  const {
    target: { endpoint },
    host,
    options,
  } = visit;
  const route = await attempt(() => resolveRoute(endpoint, host));
  if (route instanceof KubecredError) {
    ledger.add('network', fail(route));
    return false;
  }
  const trust = await examineTrust(route, visit, ledger);
  if (trust && !isHttps(endpoint)) ledger.add('tls', skip('the server address is plain http'));
  if (options.offline) {
    ledger.add('network', skip(`${formatAddress(route)} is not contacted offline`));
    if (endpoint.insecure && route.secure) ledger.add('tls', ...describeTls(undefined, visit));
    return false;
  }
  const tls = await attempt(() => createTlsSettings(trust ?? NO_TRUST, credential?.certificate));
  if (!(tls instanceof KubecredError)) return examineDial(route, tls, Boolean(trust), visit, ledger);
  ledger.add('credential', fail(tls));
  return false;
}

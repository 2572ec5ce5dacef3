import type { X509Certificate } from 'node:crypto';
import { formatMoment } from '../../core/duration.js';
import { KubecredError } from '../../core/error.js';
import { readPem } from '../../kubeconfig/named-files.js';
import { formatName, notAfter } from '../../pki/certificates.js';
import { adviseServerRenewal } from '../../pki/distributions.js';
import { formatAddress } from '../../transport/address.js';
import { createTlsSettings, handshake } from '../../transport/handshake.js';
import { needsTrust } from '../../transport/route.js';
import { NO_TRUST } from '../../transport/trust.js';
import type { CheckState, ContextFacts } from '../check.js';
import { loadKubectlTrust } from '../evidence/certificates.js';
import { isExpiring, lifetimeOf } from '../../credentials/expiry.js';
import { examineEncoding, explainNamedFile, pemFileOf, streamNamedBy } from '../evidence/named-files.js';
import { attempt, fail, pass, type Result, skip, warning } from '../result.js';
import { explainTls } from './explain.js';

function describeTls(leaf: X509Certificate | undefined, { target: { endpoint }, host }: CheckState): Result[] {
  const { origin } = endpoint;
  if (endpoint.insecure || !leaf) {
    return [
      warning('tls-not-verified', 'the server is not verified, so anyone on the way could take your credential', {
        origin,
        evidence: [
          'insecure-skip-tls-verify is set',
          ...(leaf ? [`The certificate claims to be from ${formatName(leaf.issuer)}`] : []),
        ],
        fix: "Remove insecure-skip-tls-verify, and set certificate-authority to the cluster's CA from a source that you trust.",
      }),
    ];
  }
  const now = host.clock.now();
  const expiry = formatMoment(notAfter(leaf), now);
  const verified = pass(`verified: the certificate is from ${formatName(leaf.issuer)}`, [`It expires ${expiry}`]);
  // Issuers that renew by themselves do so well before the last tenth.
  if (!isExpiring(lifetimeOf(leaf), now, 0.1)) return [verified];
  const fix = adviseServerRenewal(leaf);
  return [warning('tls-certificate-expiring', `the server's certificate expires ${expiry}`, { origin, fix }), verified];
}

/** Reads the certificate authority. Learns `trust`, and `tls` unless it is offline. */
export async function checkTrust(state: CheckState<ContextFacts | 'route'>): Promise<Result[]> {
  const { target, host, route, options } = state;
  if (options.offline && streamNamedBy(target)) return [];
  const { certificateAuthority: source, insecure } = target.endpoint;
  const trust = await attempt(async () => {
    const unsent = target.unsentFiles?.certificateAuthority;
    if (unsent) await readPem('ca', unsent);
    if (!needsTrust(route)) return NO_TRUST;
    return loadKubectlTrust(source, host);
  });
  if (!(trust instanceof KubecredError)) state.trust = trust;
  const results =
    trust instanceof KubecredError
      ? [explainNamedFile(trust, state)]
      : [
          ...examineEncoding(pemFileOf(source), source?.origin, host),
          ...(route.secure ? [] : [skip('the server address is plain http')]),
        ];
  if (options.offline) return insecure && route.secure ? [...results, ...describeTls(undefined, state)] : results;
  const tls = await attempt(() => createTlsSettings(state.trust ?? NO_TRUST, state.credential?.certificate));
  if (tls instanceof KubecredError) return [...results, { ...fail(tls), hop: 'credential' }];
  state.tls = tls;
  return results;
}

/** Learns `isConnected`. */
export async function checkHandshake(
  state: CheckState<ContextFacts | 'route' | 'tls' | 'trust' | 'socket'>,
): Promise<Result[]> {
  const { socket, route, tls, timeout, options } = state;
  state.onProgress({ message: `waiting for ${formatAddress(route)} to finish TLS` });
  const secured =
    route.secure && (await attempt(() => handshake(socket, route, tls, { timeout, signal: options.signal })));
  if (secured instanceof KubecredError) return explainTls(secured, state);
  state.isConnected = true;
  (secured ? secured.socket : socket).destroy();
  return secured ? describeTls(secured.chain[0], state) : [];
}

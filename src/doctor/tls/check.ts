import { KubecredError } from '../../core/error.js';
import { readPem } from '../../kubeconfig/named-files.js';
import { formatAddress } from '../../transport/address.js';
import { createTlsSettings, handshake } from '../../transport/handshake.js';
import { needsTrust } from '../../transport/route.js';
import { loadTrust, NO_TRUST } from '../../transport/trust.js';
import type { CheckState, ContextFacts } from '../check.js';
import { examineEncoding, explainNamedFile, fileOf, streamNamedBy } from '../evidence/named-files.js';
import { attempt, fail, type Result, skip } from '../result.js';
import { describeTls, explainTls } from './explain.js';

/** Reads the certificate authority. Learns `trust`, and `tls` unless it is offline. */
export async function checkTrust(state: CheckState<ContextFacts | 'route'>): Promise<Result[]> {
  const { target, host, route, options } = state;
  if (options.offline && streamNamedBy(target)) return [];
  const { certificateAuthority: source, insecure } = target.endpoint;
  const trust = await attempt(async () => {
    const unsent = target.unsentFiles?.certificateAuthority;
    if (unsent) await readPem('ca', unsent);
    if (!needsTrust(route)) return NO_TRUST;
    return loadTrust(source, { ...host, env: { ...host.env, NODE_EXTRA_CA_CERTS: undefined } });
  });
  if (!(trust instanceof KubecredError)) state.trust = trust;
  const results =
    trust instanceof KubecredError
      ? [explainNamedFile(trust, state)]
      : [
          ...examineEncoding(fileOf(source), source?.origin),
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

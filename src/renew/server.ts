// A cluster's certificates are often made on one day, so the server's own can end together with the client's.
import type { X509Certificate } from 'node:crypto';
import { formatMoment } from '../core/duration.js';
import { KubecredError } from '../core/error.js';
import { formatName, notAfter } from '../pki/certificates.js';
import { adviseServerRenewal } from '../pki/distributions.js';
import { dialRoute } from '../transport/dial.js';
import { createTlsSettings, handshake } from '../transport/handshake.js';
import type { Renewal } from './renewal.js';

const TIMEOUT_MS = 10_000;
const NEAR_MS = 30 * 86_400_000;

async function loadServerChain({ session, signal }: Renewal): Promise<readonly X509Certificate[]> {
  const { route, host, pool, credentials } = session;
  const tls = createTlsSettings(await pool.trust(), (await credentials.get(signal)).certificate);
  const options = { host, signal, timeout: TIMEOUT_MS, tls };
  const { socket, chain } = await handshake(await dialRoute(route, options), route, tls, options);
  socket.destroy();
  return chain;
}

/** Warns if the server's certificate ends about when the old client certificate did, and before the new one. */
export async function warnOfServer(renewal: Renewal, before: Date, after: Date): Promise<string[]> {
  const chain = await loadServerChain(renewal).catch((error: unknown) => {
    if (!(error instanceof KubecredError)) throw error;
    return [];
  });
  const [leaf] = chain;
  const ending = chain.find((each) => notAfter(each) < after && notAfter(each).getTime() < before.getTime() + NEAR_MS);
  if (!leaf || !ending) return [];
  const moment = formatMoment(notAfter(ending), renewal.session.host.clock.now());
  return [
    ending === leaf
      ? `The server's own certificate expires ${moment}, and no login will work after that. ${adviseServerRenewal(leaf)}`
      : `The server's CA, ${formatName(ending.subject)}, expires ${moment}, and no login will work after that. The cluster's administrator has to replace it.`,
  ];
}

import { KubecredError } from '../core/error.js';
import type { Credential } from '../credentials/credential.js';
import { formatAddress } from '../transport/address.js';
import { dial } from '../transport/dial.js';
import { createTlsSettings } from '../transport/handshake.js';
import { resolveRoute } from '../transport/route.js';
import { loadTrust } from '../transport/trust.js';
import { fail, pass, skip } from './finding.js';
import type { Ledger } from './ledger.js';
import { attempt, hopOf } from './observation.js';
import type { Visit } from './visit.js';

export async function examineConnection(
  { target, host, options, timeout }: Visit,
  credential: Credential | undefined,
  ledger: Ledger,
): Promise<boolean> {
  if (options.offline) return false;
  const route = await attempt(async () => {
    const route = resolveRoute(target.endpoint, host);
    const tls = createTlsSettings(await loadTrust(target.endpoint.certificateAuthority, host), credential?.certificate);
    (await dial(route, { host, tls, timeout, signal: options.signal })).destroy();
    return route;
  });
  if (route instanceof KubecredError) {
    ledger.add(hopOf(route, 'network'), fail(route));
    return false;
  }
  ledger.add('network', pass(`connected to ${formatAddress(route)}`));
  ledger.add(
    'tls',
    route.secure && !target.endpoint.insecure ? pass('the server is verified') : skip('the server is not verified'),
  );
  return true;
}

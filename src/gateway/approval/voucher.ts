// Under `run --ask` in a shell of the agent, a request passes two gateways, and a person is asked once. The inner one
// vouches for it with a key from the state folder, which a limited command cannot read.
import { createHmac } from 'node:crypto';
import { readPrivate } from '../../core/private-folder.js';
import { locateStateFolder } from '../../credentials/state-folder.js';
import type { HeaderMap } from '../../transport/exchange.js';
import { locateCertificate } from '../certificate.js';
import type { Exchange } from '../exchange.js';
import { isSameSecret } from '../grants.js';
import type { Host } from '../../core/host.js';

const HEADER = 'kubecred-approved';

function sign(host: Host, method: string, url: string): string | undefined {
  const key = readPrivate(locateCertificate(locateStateFolder(host)));
  return key && createHmac('sha256', key).update(`${method} ${url}`).digest('base64url');
}

/** Nothing unless the request goes on to another gateway. */
export function vouchFor({ grant, upstream }: Exchange, method: string, url: string): HeaderMap {
  return grant.isNested ? { [HEADER]: sign(upstream().session.host, method, url) } : {};
}

export function isVouchedFor({ request: { headers, method, url } }: Exchange, host: Host): boolean {
  const given = headers[HEADER];
  const expected = typeof given === 'string' && sign(host, method, url);
  return Boolean(expected && isSameSecret(given, expected));
}

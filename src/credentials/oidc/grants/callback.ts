import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import type { AddressInfo } from 'node:net';
import { systemCode } from '../../../core/error.js';
import { sleep } from '../../../core/wait.js';
import { readNamedFile } from '../../../kubeconfig/named-files.js';
import { parseClientCertificate } from '../../../pki/certificates.js';
import { expandPath } from '../../plugin-flags.js';
import { oidcError } from '../errors.js';
import type { Issuer } from '../issuer.js';
import type { OidcSettings } from '../settings.js';

/** The loopback server that the issuer sends the browser back to (RFC 8252, section 7.3). */
export interface Callback {
  readonly redirectUri: string;
  readonly port: number;
  readonly server: http.Server;
  close(): void;
}

const PORT_RETRY_MS = 100;

export function redirectUriOf({ browser }: OidcSettings, port: number): string {
  return browser.redirectUrl ?? `${browser.tls ? 'https' : 'http'}://${browser.redirectHost}:${port}`;
}

async function createServer({ settings, host }: Issuer): Promise<http.Server> {
  const { tls } = settings.browser;
  if (!tls) return http.createServer();
  const files = { cert: expandPath(tls.certFile, host), key: expandPath(tls.keyFile, host) };
  const { cert, key } = parseClientCertificate(
    await readNamedFile('client-certificate', files.cert, undefined),
    await readNamedFile('client-key', files.key, undefined),
    { cert: { file: files.cert }, key: { file: files.key } },
  ).certificate;
  return https.createServer({ cert, key: key.reveal() });
}

/** Listens on the first free address. `portWait` gives a login that is being replaced time to free the first one. */
export async function openCallback(issuer: Issuer, portWait: number, signal: AbortSignal): Promise<Callback> {
  const { settings } = issuer;
  const server = await createServer(issuer);
  const problems: string[] = [];
  const retryUntil = performance.now() + portWait;
  for (const address of settings.browser.addresses) {
    const listen = (): Promise<string | undefined> =>
      once(server.listen(address), 'listening').then(
        () => undefined,
        (error: unknown) => systemCode(error) ?? 'an unknown error',
      );
    let problem = await listen();
    while (problem === 'EADDRINUSE' && performance.now() < retryUntil)
      problem = await sleep(PORT_RETRY_MS, signal).then(listen);
    if (!problem) {
      // The login's own timer decides whether the process stays alive.
      server.unref().on('connection', (socket) => socket.unref());
      const close = (): void => server.close().closeIdleConnections();
      const { port } = server.address() as AddressInfo;
      return { redirectUri: redirectUriOf(settings, port), port, server, close };
    }
    problems.push(`${address.host}:${address.port} ${problem === 'EADDRINUSE' ? 'is in use' : `gave ${problem}`}`);
  }
  const fix =
    'End the program that has the port. Or use --listen-address with another port that the issuer allows, or --grant-type device-code.';
  throw oidcError(settings, 'oidc-port-unavailable', 'there is no free port to receive the login on', fix, ...problems);
}

/** The page is plain text, so nothing that the issuer or a link sends can become markup. */
export function sendPage(response: http.ServerResponse, status: number, text: string, location?: string): void {
  response.writeHead(status, {
    'content-type': 'text/plain; charset=utf-8',
    'x-content-type-options': 'nosniff',
    'content-security-policy': "default-src 'none'",
    'referrer-policy': 'no-referrer',
    'cache-control': 'no-store',
    connection: 'close',
    ...(location && { location }),
  });
  response.end(`${text}\n`);
}

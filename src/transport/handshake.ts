import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { isIP, type Socket } from 'node:net';
import tls from 'node:tls';
import { formatDuration } from '../core/duration.js';
import { KubecredError, systemCode } from '../core/error.js';
import { abortable, withDeadline } from '../core/wait.js';
import { type ClientCertificate, parseCertificates } from '../pki/certificates.js';
import { formatAddress } from './address.js';
import type { Route } from './route.js';
import { chainError, handshakeError, nameError } from './tls-errors.js';
import type { Trust } from './trust.js';

/** Whom to trust and what to present. It is costly to make, and serves any number of connections. */
export interface TlsSettings {
  readonly trust: Trust;
  readonly context: tls.SecureContext;
}

export interface HandshakeOptions {
  readonly signal?: AbortSignal;
  readonly timeout: number;
  /** {@link isHttp2} then says what the server chose. */
  readonly offerHttp2?: boolean;
}

export interface Handshake {
  readonly socket: tls.TLSSocket;
  /** The server's own certificate, then its issuers as far as they are known. */
  readonly chain: readonly X509Certificate[];
}

/**
 * OpenSSL completes a lone client certificate from the CA bundle, which could turn one that kubectl cannot use into one
 * that works. It leaves a longer chain alone, and a repeat of the certificate adds nothing.
 */
function chainAsWritten(cert: string, { anchors, source }: Trust): string {
  const [leaf, ...rest] = source && anchors.length > 0 ? parseCertificates(cert) : [];
  if (!leaf || rest.length > 0) return cert;
  const isIntermediate = (anchor: X509Certificate): boolean => leaf.checkIssued(anchor) && !anchor.checkIssued(anchor);
  return parseCertificates(anchors.join('')).some(isIntermediate) ? cert + cert : cert;
}

// Pools that share the system's roots, and present no certificate, share the parsed form too.
const anonymousContexts = new WeakMap<Trust, tls.SecureContext>();

export function createTlsSettings(trust: Trust, certificate?: ClientCertificate): TlsSettings {
  const options: tls.SecureContextOptions & { allowPartialTrustChain: true } = {
    ca: [...trust.anchors],
    cert: certificate && chainAsWritten(certificate.cert, trust),
    key: certificate?.key.reveal(),
    minVersion: 'TLSv1.2',
    // As in Go, any certificate of the bundle is an anchor.
    allowPartialTrustChain: true,
  };
  try {
    const context = (!certificate && anonymousContexts.get(trust)) || tls.createSecureContext(options);
    if (!certificate) anonymousContexts.set(trust, context);
    return { trust, context };
  } catch (error) {
    throw new KubecredError('client-certificate-invalid', `TLS refuses the client certificate (${systemCode(error)})`, {
      fix: 'Have it issued again, with an RSA key of 2048 bits or more, or an ECDSA or Ed25519 key.',
    });
  }
}

export function isHttp2(socket: Socket): boolean {
  return socket instanceof tls.TLSSocket && socket.alpnProtocol === 'h2';
}

function peerChain(leaf: tls.DetailedPeerCertificate): X509Certificate[] {
  const seen = new Set<tls.DetailedPeerCertificate>();
  for (let peer = leaf; peer?.raw && !seen.has(peer); peer = peer.issuerCertificate) {
    seen.add(peer);
  }
  return [...seen].map(({ raw }) => new X509Certificate(raw));
}

function verify(route: Route, name: string, { socket, chain: [leaf, ...issuers] }: Handshake, trust: Trust): void {
  if (!leaf) throw handshakeError(route, { code: 'NO_CERTIFICATE' });
  if (!socket.authorized) throw chainError(route, String(socket.authorizationError), [leaf, ...issuers], trust);
  // Unlike Node's own check, this never falls back on the common name.
  const rules = { subject: 'never', partialWildcards: false } as const;
  const isName = /^[\w-][\w.-]*$/.test(name);
  const matched = isIP(name) ? leaf.checkIP(name) : isName && leaf.checkHost(name.replace(/\.$/, ''), rules);
  if (!matched) throw nameError(route, name, leaf);
}

/**
 * Starts TLS on an open socket, and verifies the server unless the endpoint is insecure. On failure the socket is
 * destroyed.
 */
export async function handshake(
  raw: Socket,
  route: Route,
  { trust, context }: TlsSettings,
  { signal, timeout, offerHttp2 }: HandshakeOptions,
): Promise<Handshake> {
  const name = route.endpoint.tlsServerName?.replace(/^\[(.*)\]$/, '$1') ?? route.hostname;
  // Node reads the chain for its own check when it has verified it, and reading it again is slow.
  let presented: tls.DetailedPeerCertificate | undefined;
  const socket = tls.connect({
    socket: raw,
    secureContext: context,
    servername: isIP(name) ? undefined : name.replace(/\.$/, ''),
    ALPNProtocols: offerHttp2 ? ['h2', 'http/1.1'] : undefined,
    // Node's refusal would not show the certificate. `verify` judges it before a byte is written.
    rejectUnauthorized: false,
    checkServerIdentity(_name, certificate) {
      if ('issuerCertificate' in certificate) presented = certificate as tls.DetailedPeerCertificate;
      return undefined;
    },
  });
  // Whoever uses the socket listens too. This covers the moments in between.
  socket.on('error', () => {});
  const timedOut = (): KubecredError =>
    new KubecredError('tls-timeout', `${formatAddress(route)} did not finish TLS within ${formatDuration(timeout)}`, {
      origin: route.endpoint.origin,
      evidence: ['The port accepted the connection'],
      fix: 'Check that the API server behind this address is running and not overloaded, and any tunnel or VPN to it.',
    });
  try {
    const finished = once(socket, 'secureConnect').catch((error: unknown) => {
      throw handshakeError(route, error);
    });
    finished.catch(() => {});
    await withDeadline(timeout, timedOut, signal, (within) => abortable(finished, within));
    const result = { socket, chain: peerChain(presented ?? socket.getPeerCertificate(true)) };
    if (!route.endpoint.insecure) verify(route, name, result, trust);
    return result;
  } catch (error) {
    socket.destroy();
    throw error;
  }
}

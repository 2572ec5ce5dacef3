import type { X509Certificate } from 'node:crypto';
import { formatMoment } from '../core/duration.js';
import { KubecredError, systemCode } from '../core/error.js';
import { listNames, quote } from '../core/text.js';
import {
  describeCertificate,
  formatName,
  notAfter,
  notBefore,
  parseCertificates,
  subjectAltNames,
} from '../pki/certificates.js';
import { formatAddress } from './address.js';
import type { Route } from './route.js';
import { clientRejectedError } from './socket-errors.js';
import type { Trust } from './trust.js';

/** OpenSSL's words for a chain that reaches no anchor. A signature fails when an anchor has only the right name. */
const UNTRUSTED = /SELF_SIGNED|UNABLE_TO_(?:GET_ISSUER|VERIFY_LEAF)|CERT_UNTRUSTED|CERT_SIGNATURE_FAILURE/;

function unknownAuthorityError({ endpoint }: Route, leaf: X509Certificate, trust: Trust): KubecredError {
  const names = trust.source ? parseCertificates(trust.anchors.join('')).map(({ subject }) => formatName(subject)) : [];
  const issuer = formatName(leaf.issuer);
  return new KubecredError(
    'tls-unknown-authority',
    "the server's certificate is from an authority that is not trusted",
    {
      origin: trust.source?.origin ?? endpoint.origin,
      evidence: [
        `It is ${describeCertificate(leaf)}`,
        trust.source ? `Trusted: ${listNames(names)}` : "No certificate authority is set, so the system's roots apply",
        ...(names.includes(issuer) ? ['The names agree but the keys do not, as when a cluster is recreated'] : []),
      ],
      fix: trust.source
        ? "Get a fresh kubeconfig, or the cluster's current CA, from a source that you trust."
        : "Get the cluster's CA from a source that you trust, and set certificate-authority or --certificate-authority.",
    },
  );
}

/** Why OpenSSL refused a chain, which starts with the server's own certificate. */
export function chainError(
  route: Route,
  reason: string,
  [leaf, ...issuers]: readonly [X509Certificate, ...X509Certificate[]],
  trust: Trust,
): KubecredError {
  if (UNTRUSTED.test(reason)) return unknownAuthorityError(route, leaf, trust);
  const { origin } = route.endpoint;
  // OpenSSL judges by the real time, whatever clock the host is given.
  const now = Date.now();
  const clock = `This machine's clock says ${new Date(now).toISOString()}`;
  const whose = (found: X509Certificate): string =>
    found === leaf ? "the server's certificate" : `the certificate of the authority ${formatName(found.subject)}`;
  if (reason === 'CERT_HAS_EXPIRED') {
    const found = [leaf, ...issuers].find((certificate) => notAfter(certificate).getTime() < now) ?? leaf;
    return new KubecredError(
      'tls-certificate-expired',
      `${whose(found)} expired ${formatMoment(notAfter(found), now)}`,
      {
        origin,
        evidence: [clock],
        fix:
          found === leaf
            ? 'If the clock is right, it must be renewed on the cluster. With kubeadm, on each control plane node:\n  kubeadm certs renew all'
            : 'If the clock is right, the CA itself must be renewed on the cluster. Then get the kubeconfig again, since it holds the old CA.',
      },
    );
  }
  if (reason === 'CERT_NOT_YET_VALID') {
    const found = [leaf, ...issuers].find((certificate) => notBefore(certificate).getTime() > now) ?? leaf;
    const summary = `${whose(found)} is not valid until ${formatMoment(notBefore(found), now)}`;
    return new KubecredError('tls-certificate-not-yet-valid', summary, {
      origin,
      evidence: [clock],
      fix: 'Correct the clock, here or on the machine that made the certificate.',
    });
  }
  return new KubecredError('tls-certificate-invalid', `the server's certificate cannot be used (${reason})`, {
    origin,
    evidence: [`It is ${describeCertificate(leaf)}`],
    fix: 'Have it issued again, for server authentication, by a proper CA.',
  });
}

export function nameError({ endpoint }: Route, name: string, leaf: X509Certificate): KubecredError {
  return new KubecredError('tls-name-mismatch', `the server's certificate is not valid for ${quote(name)}`, {
    origin: endpoint.origin,
    evidence: [`Its subject alternative names: ${listNames(subjectAltNames(leaf), 12)}`],
    fix: 'Use one of those names in server. If this address does lead to that server, set tls-server-name to one of them.',
  });
}

export function handshakeError(route: Route, cause: unknown): KubecredError {
  const code = systemCode(cause) ?? 'unknown error';
  const { origin } = route.endpoint;
  if (/WRONG_VERSION_NUMBER|PACKET_LENGTH_TOO_LONG|UNKNOWN_PROTOCOL|RECORD_LAYER_FAILURE/.test(code)) {
    return new KubecredError('tls-not-tls', `${formatAddress(route)} does not speak TLS`, {
      origin,
      fix: "Check the port in server: the API server's is most often 6443 or 443.",
    });
  }
  return (
    clientRejectedError(route, cause) ??
    new KubecredError('tls-handshake-failed', `the TLS handshake with ${formatAddress(route)} failed (${code})`, {
      origin,
      details: { systemCode: code },
      evidence: code === 'ECONNRESET' || code === 'EPIPE' ? ['The other side closed the connection'] : [],
      fix: 'Check that an API server is running behind this address, and that it offers TLS 1.2 or later.',
    })
  );
}

import { amend, hasCode, type KubecredError } from '../core/error.js';
import { Secret } from '../core/secret.js';
import type { Endpoint } from '../kubeconfig/target.js';
import { type ClientCertificate, parseClientCertificate } from '../pki/certificates.js';
import { BACKDATE_MS, createSigningRequest, signCertificate } from '../pki/create.js';
import { type Authority, loadAuthority } from './authority.js';
import { planSigningRequest, requestCertificate } from './csr.js';
import type { Writer } from '../kube/objects.js';
import type { IssuedCredential, SigningOptions } from './options.js';
import type { Manifest } from '../kube/manifests.js';
import { proveCredential } from './prove.js';

export interface CertificateSpec extends SigningOptions {
  readonly name: string;
  readonly groups: readonly string[];
  readonly duration: number;
}

export interface CertificatePlan {
  readonly authority?: Authority;
  /** The CertificateSigningRequest, unless the authority signs. */
  readonly requests: readonly Manifest[];
  /** Gets the certificate, and proves it at the endpoint. */
  issue(
    endpoint: Endpoint,
  ): Promise<{ certificate: ClientCertificate; granted: NonNullable<IssuedCredential['granted']> }>;
}

export const MASTERS = 'system:masters';

/** The admission plugin CertificateSubjectRestriction refuses a request for that group. */
export function isMastersRefusal(error: unknown): error is KubecredError {
  return hasCode(error, 'forbidden') && Boolean(error.details.message?.includes(MASTERS));
}

async function signLocally(
  { certificate: ca, key }: Authority,
  { name, groups, duration }: CertificateSpec,
  now: number,
): Promise<ClientCertificate> {
  const signed = await signCertificate(
    { cert: ca.toString(), key },
    {
      commonName: name,
      organizations: groups,
      usage: 'client',
      notBefore: new Date(now - BACKDATE_MS),
      notAfter: new Date(Math.min(now + duration, Date.parse(ca.validTo))),
    },
  );
  // A server that trusts only the root needs the intermediate from the client.
  return ca.subject === ca.issuer ? signed : { ...signed, cert: signed.cert + ca.toString() };
}

async function planThroughCluster(
  writer: Writer,
  { name, groups, duration, signTimeout = 20_000 }: CertificateSpec,
): Promise<{ requests: Manifest[]; sign: () => Promise<ClientCertificate> }> {
  const { csr, key } = await createSigningRequest({ commonName: name, organizations: groups });
  const request = planSigningRequest(name, csr, duration);
  const explain = (error: unknown): never => {
    if (!isMastersRefusal(error)) throw error;
    throw amend(error, {
      fix: 'Give rights that can be taken away again:\n  --clusterrole cluster-admin --cluster-wide',
    });
  };
  const sign = async (): Promise<ClientCertificate> => ({
    cert: await requestCertificate(writer, request, signTimeout).catch(explain),
    key,
  });
  return { requests: [request], sign };
}

/** Reads the CA, or makes a key and a request. The key never leaves this machine, and nothing is sent yet. */
export async function planCertificate(writer: Writer, spec: CertificateSpec): Promise<CertificatePlan> {
  const { session, signal } = writer;
  const { clock } = session.host;
  const authority = await loadAuthority(spec, session.host);
  const { requests, sign } = authority
    ? { requests: [], sign: (): Promise<ClientCertificate> => signLocally(authority, spec, clock.now()) }
    : await planThroughCluster(writer, spec);
  const fix = `The CA that signed must be in the API server's --client-ca-file${authority ? ", and this machine's clock right" : ''}. A load balancer that ends TLS passes no certificate on: issue a service account there.`;
  return {
    authority,
    requests,
    async issue(endpoint) {
      const signed = await sign();
      const { certificate, expiresAt } = parseClientCertificate(signed.cert, signed.key.reveal(), {});
      const lifetime = Math.min(expiresAt.getTime() - clock.now(), spec.duration);
      const auth = { certificate: { cert: { data: new Secret(certificate.cert) }, key: { data: certificate.key } } };
      await proveCredential(session, { endpoint, auth, username: spec.name, fix, signal });
      // The seconds spent on signing, and between two clocks, do not count as a shorter lifetime.
      return {
        certificate,
        granted: { expiresAt, lifetime: spec.duration - lifetime < 60_000 ? spec.duration : lifetime },
      };
    },
  };
}

import type { X509Certificate } from 'node:crypto';
import { formatMoment } from '../../core/duration.js';
import { KubecredError } from '../../core/error.js';
import { envOf, resolveFromCwd } from '../../core/host.js';
import { commandFor } from '../../core/shell-command.js';
import { quote } from '../../core/text.js';
import { formatName, notAfter, notBefore, subjectAltNames } from '../../pki/certificates.js';
import { adviseServerRenewal } from '../../pki/distributions.js';
import { loadTrust } from '../../transport/trust.js';
import { clusterThatSigned, configuredAuthorities, loadKubectlTrust } from '../evidence/certificates.js';
import { isEditable, kubectlConfig, setCluster } from '../evidence/commands.js';
import { placeOf } from '../evidence/environment.js';
import type { Explainer, Explanation } from '../evidence/explanation.js';
import { explain } from '../evidence/explain.js';
import { withAddress } from '../evidence/server.js';
import { askAnonymously, tryHandshake } from '../evidence/session.js';
import { gather, needlessProxy, type RouteEvidence, type RouteState, wrongPort } from '../network/address.js';
import { attempt, fail, type Result, warn } from '../result.js';
import { clockError, dateOf } from './clock.js';

interface TlsEvidence extends RouteEvidence {
  /** What the server presents, its own certificate first. Empty unless that is what was refused. */
  readonly chain: readonly X509Certificate[];
  /** The server's time, if a date of the chain is at fault. */
  readonly serverTime?: Date;
  readonly skew?: KubecredError;
}

const INSPECTORS =
  /zscaler|netskope|forti(?:net|gate)|palo alto|umbrella|blue ?coat|sophos|mitmproxy|gateway ca|proxy|inspect|firewall|kaspersky|avast|bitdefender|eset ssl/i;
const INGRESS_DEFAULTS = /Ingress Controller Fake Certificate|TRAEFIK DEFAULT CERT|ingress-operator@/i;

const CA_RENEWALS: Readonly<Record<string, string>> = {
  '10.152.183.1': 'Renew the CA, as root on the MicroK8s node:\n  microk8s refresh-certs --cert ca.crt',
  k3s: 'Renew the CA on a server, with "k3s certificate rotate-ca".',
  rke2: 'Renew the CA on a server, with "rke2 certificate rotate-ca".',
  minikubeCA: 'Renew the CA: remove ca.crt and ca.key from ~/.minikube, and recreate the cluster.',
};

function ingressDefault({ chain: [leaf] }: TlsEvidence): Explanation | undefined {
  if (!leaf || !INGRESS_DEFAULTS.test(`${leaf.subject} ${leaf.issuer}`)) return undefined;
  return {
    cause: 'an ingress controller answers, with its default certificate',
    fix: "Put the API server's own address and port in server. If the ingress is meant to lead there, give it a rule for this host name, with TLS passed through or a certificate for that name.",
  };
}

function wrongName({ error, state, route, chain: [leaf] }: TlsEvidence): Explanation | undefined {
  if (error.code !== 'tls-name-mismatch' || !leaf) return undefined;
  const names = subjectAltNames(leaf).filter((name) => /^[\w.:-]+$/.test(name));
  const name =
    route.endpoint.tlsServerName && names.includes(route.hostname)
      ? route.hostname
      : (['kubernetes', 'localhost'].find((usual) => names.includes(usual)) ?? names[0]);
  if (!name)
    return { fix: 'Have the certificate issued again with subject alternative names: its common name does not count.' };
  const command = setCluster(state, 'tls-server-name', name);
  const adjustment = { what: `the name ${quote(name)}`, endpoint: { tlsServerName: name } };
  if (name === route.hostname)
    return {
      adjustment,
      cause: 'tls-server-name replaces the address, which is in the certificate',
      fix: `Verify it under its own address:\n${command}`,
    };
  return {
    adjustment,
    fix: `If this address does lead to your cluster, have it verified under a name that it has:\n${command}\nOr have the address added to the certificate (k3s: --tls-san; kubeadm: certSANs).`,
  };
}

function otherCluster({ state, chain }: TlsEvidence): Explanation | undefined {
  const other = clusterThatSigned(chain, state);
  if (other === undefined) return undefined;
  return {
    evidence: [`The CA of the cluster ${quote(other)} did sign it, so this address leads to that cluster`],
    fix: 'Correct the address in server, or the tunnel behind it.',
  };
}

function inspectingProxy({ chain }: TlsEvidence): Explanation | undefined {
  if (!chain.some(({ issuer }) => INSPECTORS.test(issuer ?? ''))) return undefined;
  return {
    evidence: ['By its name, that authority belongs to a proxy or a virus scanner that inspects TLS'],
    fix: "Have the cluster's address exempted from inspection. No client certificate gets through such a proxy.",
  };
}

async function trustedBySystem({ state }: TlsEvidence): Promise<Explanation | undefined> {
  const { host, options, target, selection } = state;
  if (!target.endpoint.certificateAuthority) return undefined;
  const trust = await loadKubectlTrust(undefined, host);
  if (!(await tryHandshake({ ...state, trust }))) return undefined;
  const { cluster } = selection;
  const field = cluster?.fields['certificate-authority-data'] ? 'certificate-authority-data' : 'certificate-authority';
  const isInFile = cluster && isEditable(state) && !options.certificateAuthority && !options.certificateAuthorityData;
  return {
    cause: 'the kubeconfig pins a CA that the server does not use',
    adjustment: { what: "the system's roots", endpoint: { certificateAuthority: undefined } },
    evidence: [
      "The system's roots do trust this certificate for this address",
      'A fresh kubeconfig might hold the same CA, as Rancher writes it after a change of certificate',
      ...(state.credential?.certificate
        ? ['If a load balancer ends TLS there, your client certificate will not get through it']
        : []),
    ],
    fix: isInFile
      ? `Remove ${field}, so that the system's roots apply:\n${kubectlConfig(state, cluster.file, 'unset', `clusters.${cluster.name}.${field}`)}`
      : "Leave the certificate authority out, so that the system's roots apply.",
  };
}

async function trustedByNode({ state }: TlsEvidence): Promise<Explanation | undefined> {
  const named = envOf(state.host, 'NODE_EXTRA_CA_CERTS');
  if (!named) return undefined;
  const file = resolveFromCwd(state.host, named);
  const trust = await attempt(() => loadTrust({ file }, state.host));
  if (trust instanceof KubecredError || !(await tryHandshake({ ...state, trust }))) return undefined;
  return {
    evidence: ['The file in NODE_EXTRA_CA_CERTS has its CA, but kubectl does not read that variable'],
    adjustment: { what: 'that file', endpoint: { certificateAuthority: { file } } },
    fix: `Name that file as the cluster's CA:\n${setCluster(state, 'certificate-authority', file)}`,
  };
}

/** An API server sends no Server header. */
async function terminatingProxy({ state }: TlsEvidence): Promise<Explanation | undefined> {
  const answer = state.trust?.source ? await askAnonymously(state, '/version', { insecure: true }) : undefined;
  const name = answer?.headers.server;
  if (!name || !/"gitVersion"|"kind": ?"Status"/.test(answer.body.toString())) return undefined;
  return {
    cause: `a proxy or load balancer (${quote(String(name))}) ends TLS in front of the API server`,
    evidence: ['Asked without a credential, Kubernetes answers behind it'],
    fix: `Have it pass TCP through, or use the API server's own address. ${
      state.credential?.certificate
        ? 'Trusting its CA is not enough, since your client certificate would not get through it.'
        : 'Or get its CA from a source that you trust, and set that as certificate-authority.'
    }`,
  };
}

function otherAuthority({ error, state, chain: [leaf], provider }: TlsEvidence): Explanation | undefined {
  if (!leaf) return undefined;
  if (!state.trust?.source)
    return {
      cause: 'the kubeconfig has no CA',
      fix: provider?.refresh ? `Write it again:\n${provider.refresh}` : error.fix,
    };
  const stem = (name = ''): string => name.replace(/@\d+$/, '');
  const isRecreated = configuredAuthorities(state).some(({ subject }) => stem(subject) === stem(leaf.issuer));
  if (!isRecreated && !provider?.refresh) return undefined;
  const k3s = /^CN=(k3s|rke2)-/.exec(leaf.issuer)?.[1];
  const source = k3s
    ? `/etc/rancher/${k3s}/${k3s}.yaml`
    : leaf.issuer === 'CN=kubernetes' && '/etc/kubernetes/admin.conf';
  return {
    cause: isRecreated
      ? 'the cluster was recreated or its CA replaced, or another cluster has this address'
      : undefined,
    fix: provider?.refresh
      ? `Read its current address and CA:\n${provider.refresh}`
      : source
        ? `Get the kubeconfig again. An administrator's is ${source} on the server. An older copy in ~/.kube/config is not updated.`
        : error.fix,
    isGuess: !isRecreated,
  };
}

/** A new certificate for the server does not help while the CA that signs it, or the kubeconfig's copy, has expired. */
function expiredAuthority({ error, state, chain: [leaf, ...issuers], provider }: TlsEvidence): Explanation | undefined {
  const hasExpired = (certificate: X509Certificate): boolean => notAfter(certificate).getTime() < Date.now();
  const signers = [...configuredAuthorities(state), ...issuers].filter((signer) =>
    [leaf, ...issuers].some((link) => link?.verify(signer.publicKey)),
  );
  const authority = signers.find(hasExpired);
  if (error.code !== 'tls-certificate-expired' || !leaf || !authority) return undefined;
  const [, tool = ''] = /^CN=(k3s|rke2|10\.152\.183\.1|minikubeCA)/.exec(authority.subject) ?? [];
  const renew = CA_RENEWALS[tool] ?? 'Have whoever runs the cluster renew its CA, unless they have done so.';
  const again = provider?.refresh ? `:\n${provider.refresh}` : '.';
  return {
    summary: `the certificate authority ${formatName(authority.subject)} expired ${formatMoment(notAfter(authority), Date.now())}`,
    evidence: [
      hasExpired(leaf) ? "The server's own certificate has expired too" : "The server's own certificate is valid",
    ],
    fix: `${renew}\nThen get the kubeconfig again, since it holds the old CA${again}`,
  };
}

function wrongDate(tls: TlsEvidence): Explanation | undefined {
  const { error, chain, skew, serverTime } = tls;
  const [leaf] = chain;
  if (!leaf) return undefined;
  if (skew && serverTime && chain.every((link) => notBefore(link) <= serverTime && serverTime <= notAfter(link))) {
    const evidence = [...skew.evidence, `By this clock ${error.message}. By the server's it is valid`];
    return { code: skew.code, summary: skew.message, evidence, fix: skew.fix };
  }
  const authority = expiredAuthority(tls);
  if (authority) return authority;
  const evidence = serverTime && !skew ? ["The server's clock agrees with this one"] : [];
  return { evidence, fix: error.code === 'tls-certificate-expired' ? adviseServerRenewal(leaf) : error.fix };
}

async function plainHttp({ state, route }: TlsEvidence): Promise<Explanation | undefined> {
  const server = withAddress(route.endpoint.server, { protocol: 'http:', port: String(route.port) });
  const answer = await askAnonymously(state, '/version', { server });
  if (!answer) return undefined;
  if (!/"gitVersion"/.test(answer.body.toString())) {
    const name = answer.headers.server ? ` (${String(answer.headers.server)})` : '';
    return {
      cause: `a plain HTTP server${name} answers there, and not Kubernetes`,
      fix: "Put the API server's own port in server. If this is a load balancer, have it pass TCP through.",
    };
  }
  return {
    cause: 'Kubernetes answers there in plain HTTP, as kubectl proxy does',
    fix: `No credential is sent over plain HTTP. If this is a proxy that logs in for you:\n${setCluster(state, 'server', server)}`,
  };
}

function noHandshake({ error, state, provider }: TlsEvidence): Explanation | undefined {
  if (provider?.start) {
    return {
      evidence: [`The kubeconfig is for ${provider.name}, whose port is forwarded even while its API server is down`],
      fix: `Check that its containers run and have enough memory. ${provider.start}`,
      isGuess: true,
    };
  }
  if (error.code === 'tls-handshake-failed' && error.details.systemCode === 'ECONNRESET') {
    return {
      cause: 'a load balancer or a tunnel has no working API server behind it',
      evidence: ['The port accepts connections, and closes them before any TLS'],
      fix: "Check the health of its targets, and that the API server is running. A firewall that does not admit this machine's address can look the same.",
      isGuess: true,
    };
  }
  if (error.code !== 'tls-timeout') return undefined;
  const place = placeOf(state.host, 'wsl', 'container');
  return {
    evidence: place ? [place.evidence] : [],
    fix: `Check that the API server behind this port is running, and not short of memory. On a VPN, large packets might be dropped: lower the MTU of the network interface, for example to 1350${place?.kind === 'wsl' ? `:\n  ${commandFor(state.host, 'sudo', 'ip', 'link', 'set', 'dev', 'eth0', 'mtu', '1350')}` : '.'}`,
    isGuess: true,
  };
}

const TABLES: Readonly<Record<string, readonly Explainer<TlsEvidence>[]>> = {
  'tls-unknown-authority': [
    needlessProxy,
    wrongPort,
    ingressDefault,
    otherCluster,
    inspectingProxy,
    trustedBySystem,
    trustedByNode,
    terminatingProxy,
    otherAuthority,
  ],
  'tls-name-mismatch': [needlessProxy, wrongPort, ingressDefault, wrongName],
  'tls-certificate-expired': [wrongDate],
  'tls-certificate-not-yet-valid': [wrongDate],
  'tls-not-tls': [needlessProxy, wrongPort, plainHttp],
  'tls-timeout': [needlessProxy, wrongPort, noHandshake],
  'tls-handshake-failed': [needlessProxy, wrongPort, noHandshake],
};

/** No credential goes with any probe, since the server is not verified. */
export async function explainTls(error: KubecredError, state: RouteState): Promise<Result[]> {
  if (state.isTrial) return [fail(error)];
  const isAboutDate = /^tls-certificate-(?:expired|not-yet-valid)$/.test(error.code);
  const hasChain = isAboutDate || error.code === 'tls-name-mismatch' || error.code === 'tls-unknown-authority';
  const chain = (hasChain && (await tryHandshake(state, { insecure: true }))) || [];
  const asked = state.host.clock.now();
  const answer = isAboutDate ? await askAnonymously(state, '/version', { insecure: true }) : undefined;
  const skew = clockError(answer, asked, state.host);
  const table = TABLES[error.code] ?? [wrongPort, (): Explanation => ({ fix: error.fix })];
  const result = await explain(table, { ...gather(error, state), chain, skew, serverTime: dateOf(answer) });
  return skew && result.code !== skew.code ? [result, warn(skew)] : [result];
}

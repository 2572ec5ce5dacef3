import type { X509Certificate } from 'node:crypto';
import type { ErrorCode } from '../../core/codes/index.js';
import { formatMoment } from '../../core/duration.js';
import type { KubecredError, Origin } from '../../core/error.js';
import { quote } from '../../core/text.js';
import { formatName, notAfter, notBefore } from '../../pki/certificates.js';
import { bindCommand, clientCaSetting, issueCommand, wholeIdentity } from './advice.js';
import { type Fault, faultError, nameKubelet } from './fault.js';
import { loadCertificates } from './settings/certificates.js';
import { findApiServerSettings } from './settings/cluster.js';
import type { Settings } from './settings/settings.js';

interface Cause {
  readonly code: ErrorCode;
  readonly because: string;
  readonly evidence: string;
  readonly origin?: Origin;
  /** The whole set-up by default. */
  readonly fix?: string;
}

const CERTIFICATE = 'kubelet-client-certificate';
const KEY = 'kubelet-client-key';
const CLIENT_CA = 'client-ca-file';
const CLIENT_USAGES = ['1.3.6.1.5.5.7.3.2', '2.5.29.37.0'];
const NO_CLIENT_CA = { code: 'kubelet-client-ca-missing', because: 'the kubelet has no client CA' } as const;

function missingCertificate(apiServer: Settings): Cause[] {
  const lacking = [CERTIFICATE, KEY].filter((flag) => apiServer.get(flag)?.value === '');
  const [first] = lacking;
  if (!first) return [];
  const half = lacking.length === 1 ? ', and one of the two flags alone is ignored' : '';
  return [
    {
      code: 'kubelet-client-certificate-missing',
      because: `the API server has no ${first === KEY ? 'key for its ' : ''}client certificate`,
      evidence: `${apiServer.source} sets no --${lacking.join(' and no --')}${half}`,
      origin: apiServer.get(first)?.origin,
    },
  ];
}

function missingClientCa(kubelet: Settings | undefined): Cause[] {
  const setting = kubelet?.get(CLIENT_CA);
  if (!kubelet || setting?.value !== '') return [];
  const evidence = `${kubelet.source} sets no clientCAFile or --${CLIENT_CA}`;
  return [{ ...NO_CLIENT_CA, evidence, origin: setting.origin }];
}

function leadsTo(authorities: readonly X509Certificate[], [leaf, ...rest]: readonly X509Certificate[]): boolean {
  if (!leaf) return false;
  const signed = (issuer: X509Certificate): boolean => leaf.issuer === issuer.subject && leaf.verify(issuer.publicKey);
  if (authorities.some((authority) => authority.raw.equals(leaf.raw) || signed(authority))) return true;
  const next = rest.find(signed);
  return next !== undefined && leadsTo(authorities, [next, ...rest.filter((other) => other !== next)]);
}

/** What the files themselves show, where the user's settings name them and they are on this machine. */
async function inspectFiles({ inquiry, apiServer, kubelet }: Fault): Promise<{ causes: Cause[]; notes: string[] }> {
  const [client, ca] = await Promise.all([
    loadCertificates(apiServer, CERTIFICATE),
    loadCertificates(kubelet, CLIENT_CA),
  ]);
  const notes = [client?.problem, ca?.problem].filter((note) => note !== undefined);
  const leaf = client?.certificates[0];
  if (!client || !leaf) return { causes: [], notes };

  const causes: Cause[] = [];
  const now = inquiry.session.host.clock.now();
  const { file, origin } = client;
  const fix = [
    'Issue a new client certificate (with kubeadm: kubeadm certs renew apiserver-kubelet-client):',
    issueCommand(inquiry),
    `Point --${CERTIFICATE} and --${KEY} at it, and restart each API server: its open connections keep the old one.`,
  ].join('\n');
  const validity = { code: 'kubelet-client-certificate-expired', origin } as const;
  if (notAfter(leaf).getTime() < now) {
    const evidence = `${file} expired at ${formatMoment(notAfter(leaf), now)}`;
    causes.push({ ...validity, because: 'its client certificate has expired', evidence, fix });
  } else if (notBefore(leaf).getTime() > now) {
    const evidence = `${file} is valid from ${formatMoment(notBefore(leaf), now)}`;
    const because = 'its client certificate is not valid yet';
    causes.push({ ...validity, because, evidence, fix: `Check the clock of the machine that signed it.\n${fix}` });
  }
  // Node calls the extended key usages `keyUsage`. A certificate without any is good for all.
  const usages: readonly string[] | undefined = leaf.keyUsage;
  if (usages && !usages.some((usage) => CLIENT_USAGES.includes(usage))) {
    const evidence = `The extended key usages of ${file} do not include client authentication`;
    causes.push({
      code: 'kubelet-client-certificate-usage',
      because: 'its certificate is not for clients',
      evidence,
      origin,
      fix,
    });
  }
  if (ca?.certificates.length && !leadsTo(ca.certificates, client.certificates)) {
    const trusted = ca.certificates.map(({ subject }) => formatName(subject)).join('; ');
    const sameName = ca.certificates.some(({ subject }) => subject === leaf.issuer) ? ' (same name, another key)' : '';
    causes.push({
      code: 'kubelet-client-ca-mismatch',
      because: 'the kubelet trusts another CA',
      evidence: `${file} was signed by ${formatName(leaf.issuer)}, but ${ca.file} holds ${trusted}${sameName}`,
      origin: ca.origin,
      fix: `On each node, append the certificate of the CA that signed ${file} to ${ca.file}. The kubelet reads that file again by itself.`,
    });
  }
  return { causes, notes };
}

/** What is in place, and what would tell the remaining causes apart. */
function describeDoubt(isAnonymous: boolean, hasCertificate: boolean, hasCa: boolean): string[] {
  const candidates = [
    ...(hasCertificate ? [] : ['the API server has no client certificate']),
    ...(hasCa ? [] : ['the kubelet has no client CA']),
    ...(isAnonymous
      ? []
      : ['the certificate has expired, is not for clients, or is from a CA that the kubelet does not trust']),
  ];
  const files = [...(hasCertificate ? [] : ['--apiserver-flags FILE']), ...(hasCa ? [] : ['--kubelet-config FILE'])];
  const stale = 'The settings look right, so a program may not have been restarted since they changed';
  return [
    ...(candidates.length > 0 ? [`These causes look the same from here: ${candidates.join('; ')}`] : []),
    files.length > 0 ? `To tell them apart, run doctor with ${files.join(' and ')}` : stale,
    ...(isAnonymous
      ? []
      : ['For a bad certificate, the kubelet logs "Unable to authenticate the request" with the reason']),
  ];
}

/** The kubelet took the API server for nobody: with anonymous access on that is a 403, and with it off a 401. */
export async function explainIdentity(fault: Fault): Promise<KubecredError> {
  const { inquiry, subject, symptom, kubelet } = fault;
  const isAnonymous = symptom.kind === 'anonymous';
  const apiServers = fault.apiServer ? [fault.apiServer] : await findApiServerSettings(inquiry);
  const hasCertificate =
    apiServers.length > 0 && apiServers.every((one) => one.get(CERTIFICATE)?.value && one.get(KEY)?.value);
  const hasCa = Boolean(kubelet?.get(CLIENT_CA)?.value);
  // A certificate that is sent, looked at and found bad gives a 401 even where anonymous access is on.
  const files = isAnonymous ? { causes: [], notes: [] } : await inspectFiles(fault);
  const causes = [...apiServers.flatMap(missingCertificate), ...missingClientCa(kubelet), ...files.causes];
  const inPlace = [
    ...(hasCertificate ? [`${apiServers[0]?.source} sets --${CERTIFICATE} and --${KEY}`] : []),
    ...(hasCa ? [`${kubelet?.source} sets a client CA`] : []),
  ];
  if (isAnonymous && causes.length === 0 && hasCertificate !== hasCa) {
    const evidence = 'That leaves one cause, provided that those are the settings in force';
    const noCertificate = {
      code: 'kubelet-client-certificate-missing',
      because: 'the API server sends no client certificate',
    } as const;
    causes.push({ ...(hasCertificate ? NO_CLIENT_CA : noCertificate), evidence });
  }

  const [cause] = causes;
  const what = `${nameKubelet(subject)} ${isAnonymous ? 'takes the API server for system:anonymous' : 'does not accept the API server'}`;
  const onlyCa = !isAnonymous && causes.length === 1 && cause?.code === NO_CLIENT_CA.code && hasCertificate;
  const whole = `The API server needs an identity that kubelets accept. Do each step that is not in place:\n${wholeIdentity(inquiry)}`;
  const fix = onlyCa
    ? `Restart each kubelet with the CA that signed the API server's client certificate, ${clientCaSetting('/path/to/ca.crt')}`
    : causes.length === 1
      ? cause?.fix
      : undefined;
  const code = cause?.code ?? (isAnonymous ? 'kubelet-anonymous' : 'kubelet-unauthorized');
  const found = cause ? causes.map(({ evidence }) => evidence) : describeDoubt(isAnonymous, hasCertificate, hasCa);
  const caveats = [fault.apiServer?.caveat, hasCa ? undefined : kubelet?.caveat].filter((line) => line !== undefined);
  return faultError(fault, code, cause ? `${what}: ${cause.because}` : what, {
    evidence: [...inPlace, ...files.notes, ...found, ...caveats],
    origin: cause?.origin,
    fix: fix ?? whole,
  });
}

export function explainForbidden(fault: Fault): KubecredError {
  const { inquiry, subject, symptom } = fault;
  const user = symptom.user ?? '';
  return faultError(
    fault,
    'kubelet-forbidden',
    `the API server's user ${quote(user)} may not use ${nameKubelet(subject)}`,
    {
      fix: [
        "Check that this is the user of the API server's --kubelet-client-certificate, and bind it:",
        bindCommand(inquiry, 'system:kubelet-api-admin', user),
        'A kubelet remembers a refusal for 30 s by default.',
      ].join('\n'),
    },
  );
}

import type { KubecredError } from '../../core/error.js';
import { clientCaSetting, wholeIdentity } from './advice.js';
import { type IdentityCause, CERTIFICATE, CLIENT_CA, inspectFiles, KEY } from './client-certificate.js';
import { type Fault, faultError, nameKubelet } from './fault.js';
import { findApiServerSettings } from './settings/cluster.js';
import type { ProgramSettings } from './settings/settings.js';

const NO_CLIENT_CA = { code: 'kubelet-client-ca-missing', because: 'the kubelet has no client CA' } as const;

function missingCertificate(apiServer: ProgramSettings): IdentityCause[] {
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

function missingClientCa(kubelet: ProgramSettings | undefined): IdentityCause[] {
  const setting = kubelet?.get(CLIENT_CA);
  if (!kubelet || setting?.value !== '') return [];
  const evidence = `${kubelet.source} sets no clientCAFile or --${CLIENT_CA}`;
  return [{ ...NO_CLIENT_CA, evidence, origin: setting.origin }];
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
  const stale = 'The settings look right, so a program might not have been restarted since they changed';
  return [
    ...(candidates.length > 0 ? [`These causes look the same from here: ${candidates.join('; ')}`] : []),
    files.length > 0 ? `To tell them apart, run doctor with ${files.join(' and ')}` : stale,
    ...(isAnonymous
      ? []
      : ['For a bad certificate, the kubelet logs "Unable to authenticate the request" with the reason']),
  ];
}

/** The kubelet could not identify the API server: with anonymous access on that is a 403, and with it off a 401. */
export async function explainIdentity(fault: Fault): Promise<KubecredError> {
  const { client, subject, symptom, kubelet } = fault;
  const isAnonymous = symptom.kind === 'anonymous';
  const apiServers = fault.apiServer ? [fault.apiServer] : await findApiServerSettings(client);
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
  const what = `${nameKubelet(subject)} ${isAnonymous ? 'identifies the API server as system:anonymous' : 'does not accept the API server'}`;
  const onlyCa = !isAnonymous && causes.length === 1 && cause?.code === NO_CLIENT_CA.code && hasCertificate;
  const whole = `The API server needs an identity that kubelets accept. Do each step that is not in place:\n${wholeIdentity(client)}`;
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

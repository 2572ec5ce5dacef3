import * as v from 'valibot';
import { KubecredError } from '../../core/error.js';
import { printable, quote } from '../../core/text.js';
import { callApi } from '../../kube/api.js';
import type { SessionState } from '../check.js';
import { commandInContext } from '../evidence/commands.js';
import type { Explainer, Explanation } from '../evidence/explanation.js';
import { explain } from '../evidence/explain.js';
import { boundsOf } from '../evidence/session.js';
import { attempt, type Result } from '../result.js';
import type { Extension } from './extension.js';

interface Fault {
  readonly error: KubecredError;
  readonly state: SessionState;
  readonly extension: Extension;
  /** The extension server does not take the API server for the front proxy. */
  readonly refusesProxy: boolean;
  readonly kubectl: (...words: readonly string[]) => string;
}

const SETTINGS = 'extension-apiserver-authentication';
const settingsSchema = v.object({ data: v.optional(v.record(v.string(), v.string()), {}) });

const nameOf = ({ version, group }: Extension): string => `${version}.${group}`;

async function refusedProxy({ state, refusesProxy, kubectl }: Fault): Promise<Explanation | undefined> {
  if (!refusesProxy) return undefined;
  const path = `/api/v1/namespaces/kube-system/configmaps/${SETTINGS}`;
  const settings = await attempt(() => callApi(state.session, { ...boundsOf(state), path }, settingsSchema));
  const lacksAuthority = !(settings instanceof KubecredError) && !settings.data['requestheader-client-ca-file'];
  const flags = '--proxy-client-cert-file and --proxy-client-key-file';
  return {
    code: 'aggregation-unauthorized',
    cause: "its server refuses the API server's proxy certificate",
    evidence: [
      'Your login is fine: the API server accepts you, and then calls the extension server with a certificate of its own',
      ...(lacksAuthority
        ? [`${SETTINGS} names no CA for that certificate, so --requestheader-client-ca-file is not set`]
        : []),
    ],
    fix: lacksAuthority
      ? `Have an administrator give the API server --requestheader-client-ca-file, the other --requestheader flags, and a certificate from that CA in ${flags}. Then restart the extension server.`
      : `Have an administrator check the certificate in the API server's ${flags}. It must be valid, signed by requestheader-client-ca-file, and have a name in requestheader-allowed-names, both shown by this command. After a change of CA, restart the extension server:\n${kubectl('get', 'configmap', SETTINGS, '--namespace=kube-system', '--output=yaml')}`,
  };
}

function missingService({ extension, kubectl }: Fault): Explanation | undefined {
  const { service, condition } = extension;
  if (!service || condition?.reason !== 'ServiceNotFound') return undefined;
  return {
    cause: `its Service ${service.namespace}/${service.name} does not exist`,
    fix: `Install that add-on again. If it was removed on purpose, remove its APIService too:\n${kubectl('delete', 'apiservice', nameOf(extension))}`,
  };
}

function unreadyService({ extension: { service, condition }, kubectl }: Fault): Explanation | undefined {
  if (!service || !condition) return undefined;
  const namespace = `--namespace=${service.namespace}`;
  if (condition.reason === 'ServicePortError') {
    const fix = `Give the APIService a port that its Service has:\n${kubectl('get', 'service', service.name, namespace)}`;
    return { cause: 'its Service lacks the port that the APIService names', fix };
  }
  if (!/Endpoints/.test(condition.reason)) return undefined;
  return {
    cause: `no ready pod is behind its Service ${service.namespace}/${service.name}`,
    fix: `Find out why its pod is not ready:\n${kubectl('get', 'pods', namespace)}`,
  };
}

function unreachableServer({ extension: { condition }, error }: Fault): Explanation | undefined {
  const said = `${condition?.message} ${error.evidence.join(' ')}`;
  if (said.includes('x509: ')) {
    const fix =
      "Put the CA of the extension server's certificate in the APIService's caBundle, or renew that certificate for the Service's name.";
    return { cause: "the API server does not accept its server's certificate", fix };
  }
  if (!/dial tcp|deadline exceeded|Timeout|no route|No agent available/i.test(said)) return undefined;
  return {
    cause: 'the API server cannot reach its server',
    fix: 'Check that its pod listens on that port, and allow the control plane to reach it: in the firewall or security group, and in NetworkPolicies. A control plane outside the pod network needs the pod to use hostNetwork.',
  };
}

const EXPLANATIONS: readonly Explainer<Fault>[] = [
  refusedProxy,
  missingService,
  unreadyService,
  unreachableServer,
  ({ error, extension, kubectl }) => ({
    fix: error.fix,
    isGuess: true,
    decision: `To decide, an administrator can read its condition:\n${kubectl('describe', 'apiservice', nameOf(extension))}`,
  }),
];

/** `answer` is that to a request for the group, if it was tried. */
export function explainExtension(
  state: SessionState,
  extension: Extension,
  answer?: { readonly status: number; readonly message: string },
): Promise<Result> {
  const { group, version, condition } = extension;
  const error = new KubecredError('apiservice-unavailable', `the API ${quote(`${group}/${version}`)} cannot be used`, {
    evidence: [
      ...(answer ? [`A request for it was answered ${answer.status}: ${printable(answer.message, 300)}`] : []),
      ...(extension.isUnavailable
        ? ['Discovery calls it stale, which can also stop helm and the deletion of namespaces']
        : []),
      ...(condition
        ? [`Its APIService ${nameOf(extension)} says ${condition.reason}: ${printable(condition.message, 400)}`]
        : []),
    ],
    fix: 'Your login is fine. Have an administrator repair the add-on that serves it, or remove its APIService.',
  });
  const refusesProxy =
    answer?.status === 401 || answer?.status === 403 || /bad status from \S+ 40[13]\b/.test(condition?.message ?? '');
  const kubectl = (...words: readonly string[]): string => commandInContext(state.session, 'kubectl', ...words);
  return explain(EXPLANATIONS, { error, state, extension, refusesProxy, kubectl });
}

// What an answer shows by itself, beyond its status. Every command and doctor give the same explanation from here.
import type { ErrorCode } from '../core/codes/index.js';
import type { Origin } from '../core/error.js';
import type { Target } from '../kubeconfig/target.js';

export interface StatusAnswer {
  readonly status: number;
  /** That of a Status, or else the start of the body. */
  readonly message: string;
  readonly isStatus: boolean;
  /** The `details.kind` of a Status. */
  readonly kind?: string;
  readonly path?: string;
}

export interface AnswerCause {
  /** By default, that of the status. */
  readonly code?: ErrorCode;
  /** Follows what the server answered, after a colon. */
  readonly cause: string;
  readonly fix: string;
  readonly origin?: Origin;
}

type Row = (answer: StatusAnswer, target: Target, doctor: string) => AnswerCause | false;

const ADMISSION =
  /admission webhook .* denied|violates PodSecurity|exceeded quota|failed quota|ValidatingAdmissionPolicy|because it is being terminated|security context constraint|usage per (?:Container|Pod) is|error looking up service account/;

/** Whether a rule about the object refused it, after the authorizer had allowed the request. */
export function isAdmissionRefusal(message: string): boolean {
  return ADMISSION.test(message);
}

const ROWS: readonly Row[] = [
  ({ status, message }, { endpoint }) =>
    status === 400 &&
    /HTTP request (?:was sent )?to (?:an )?HTTPS/.test(message) && {
      code: 'tls-required',
      cause: 'it speaks TLS, and was addressed with plain http',
      fix: `Write the address with https:\n  server: ${endpoint.server.replace(/^http:/i, 'https:')}`,
      origin: endpoint.origin,
    },
  ({ status, message }) => {
    const stream = status === 403 && /cannot get resource "(pods\/(?:exec|attach|portforward))"/.exec(message)?.[1];
    if (!stream) return false;
    return {
      cause: 'a WebSocket is opened with GET, so create is not enough',
      fix: `Ask an administrator for both get and create on ${stream}.`,
    };
  },
  ({ status, message }) =>
    status === 403 &&
    isAdmissionRefusal(message) && {
      cause: 'admission control refuses the object',
      fix: 'Change the object, or the rule that the message names. No role changes this.',
    },
  ({ status, message }) => {
    const webhook = status >= 500 && /failed calling webhook "([\w.-]+)"|conversion webhook for (\S+)/.exec(message);
    if (!webhook) return false;
    const remedy = message.includes('x509: ')
      ? "Renew the webhook's certificate, or correct the caBundle of its configuration"
      : 'Wait until the pod behind its Service is ready, and allow the control plane to reach it';
    return {
      cause: 'the API server accepts you, but cannot use a webhook',
      fix: `${remedy}. If its add-on was removed, delete its configuration too. To list them:\n  kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations`,
    };
  },
  ({ status, message }) =>
    status >= 500 &&
    message.includes('etcdserver: ') && {
      cause: 'the API server accepts you, but its etcd fails',
      fix: 'Try again. If that does not help, have an administrator check the health, the disk and the size of etcd.',
    },
  ({ status }) =>
    status === 429 && {
      cause: 'the server limits how many requests it takes',
      fix: 'Wait, and send fewer requests at a time.',
    },
  ({ status, message }) =>
    status === 403 &&
    message.includes('is attempting to grant RBAC permissions not currently held') && {
      cause: 'nobody may grant a right that they do not hold',
      fix: 'Have an administrator apply this role or binding, or give you the rights that the message lists.',
    },
  ({ status, message }, _target, doctor) =>
    status === 400 &&
    message.includes('Upgrade request required') && {
      cause: 'the request arrived without an Upgrade header',
      fix: `Send it as a WebSocket. If it was one, a proxy on the way drops that header. To find out:\n  ${doctor} --can-i create:pods/exec`,
    },
  ({ status, kind }, _target, doctor) =>
    status === 401 &&
    kind === 'pods/log' && {
      cause: "the kubelet refuses the API server's own certificate",
      fix: `Logging in again does not help. To find out why:\n  ${doctor}`,
    },
  ({ status, path = '' }, _target, doctor) =>
    (status === 401 || status === 503) &&
    /\/apis\/[\w.]*metrics\.k8s\.io\//.test(path) && {
      cause: 'this API is served by an extension server, which may be the one that fails',
      fix: `If other requests work, logging in again does not help. To find out why:\n  ${doctor}`,
    },
  ({ status, message }) =>
    (status === 431 || (status === 400 && message.includes('Header Or Cookie Too Large'))) && {
      cause: 'a header, such as the token, is too large for a proxy on the way',
      fix: "Raise the proxy's limit for a header (nginx: large_client_header_buffers), or have the issuer put fewer groups in the token.",
    },
  ({ status, isStatus, message }, _target, doctor) =>
    !isStatus &&
    /^<(?:!doctype|html)/i.test(message) && {
      cause: 'that is a web page, and no answer of Kubernetes',
      fix: `${status >= 500 ? 'Have the proxy in front of the API server checked' : 'Check the address in server'}. To find out what answers:\n  ${doctor}`,
    },
];

/** `doctor` is the command that examines this context. */
export function explainStatus(answer: StatusAnswer, target: Target, doctor: string): AnswerCause | undefined {
  for (const row of ROWS) {
    const found = row(answer, target, doctor);
    if (found) return found;
  }
  return undefined;
}

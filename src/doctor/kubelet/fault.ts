import type { ErrorCode } from '../../core/codes/index.js';
import { type ErrorDetails, KubecredError } from '../../core/error.js';
import { formatDuration } from '../../core/duration.js';
import { printable, quote } from '../../core/text.js';
import type { Inquiry } from './inquiry.js';
import type { Settings } from './settings/settings.js';
import type { Subject } from './subject.js';
import type { Symptom } from './symptom.js';

/** A failed call to a kubelet, with what may help to find its cause. */
export interface Fault {
  readonly inquiry: Inquiry;
  readonly subject: Subject;
  readonly symptom: Symptom;
  /** From the user's files. */
  readonly apiServer?: Settings;
  readonly kubelet?: Settings;
}

export type Explain = (fault: Fault) => KubecredError | Promise<KubecredError>;

export function nameKubelet({ node, pod }: Subject): string {
  return `the kubelet of ${node === undefined ? `pod ${quote(pod?.name ?? '')}` : quote(node)}`;
}

/** An error whose evidence starts with what was seen, and with who was calling whom. */
export function faultError(fault: Fault, code: ErrorCode, summary: string, details: ErrorDetails): KubecredError {
  const { inquiry, subject, symptom } = fault;
  const asked = subject.pod
    ? `the log of pod ${subject.pod.namespace}/${subject.pod.name}`
    : "a log through the node's proxy";
  const seen =
    symptom.status === undefined
      ? [
          `Asking for ${asked} got no answer in ${formatDuration(inquiry.timeout)}, though the API server had just answered`,
        ]
      : [
          `Asking for ${asked} gave ${symptom.status}: ${printable(symptom.said, 400) || '(no text)'}`,
          ...(symptom.kind === 'other'
            ? []
            : ["Your own login is fine: what fails is the API server's call to the kubelet"]),
        ];
  return new KubecredError(code, summary, { ...details, evidence: [...seen, ...(details.evidence ?? [])] });
}

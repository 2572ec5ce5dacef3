import type { ErrorCode } from '../../core/codes/index.js';
import { formatDuration } from '../../core/duration.js';
import { type ErrorDetails, KubecredError } from '../../core/error.js';
import { printable, quote } from '../../core/text.js';
import type { ProbeClient } from './client.js';
import type { ProgramSettings } from './settings/settings.js';
import type { ChosenKubelet } from './choose.js';
import type { Symptom } from './symptom.js';

/** A failed call to a kubelet, with what may help to find its cause. */
export interface Fault {
  readonly client: ProbeClient;
  readonly subject: ChosenKubelet;
  readonly symptom: Symptom;
  /** From the user's files. */
  readonly apiServer?: ProgramSettings;
  readonly kubelet?: ProgramSettings;
}

export type Explain = (fault: Fault) => KubecredError | Promise<KubecredError>;

export function nameKubelet({ node, pod }: ChosenKubelet): string {
  return `the kubelet of ${node === undefined ? `pod ${quote(pod?.name ?? '')}` : quote(node)}`;
}

export function nameProbe({ pod }: ChosenKubelet): string {
  return pod ? `the log of pod ${pod.namespace}/${pod.name}` : "a log through the node's proxy";
}

function describe({ subject, symptom: { kind, status, said, waited = 0 } }: Fault): string[] {
  const asking = `Asking for ${nameProbe(subject)}`;
  if (status === undefined)
    return [`${asking} got no answer in ${formatDuration(waited)}, though the API server had just answered`];
  // The address matters. The rest of the URL is too long for a terminal, and repeats the pod.
  const short = said.replace(/\/containerLogs\/[^\s"']*[^\s"':]/, '/...');
  const answer = `${asking} gave ${status}: ${printable(short, 400) || '(no text)'}`;
  // An answer that is not recognised may come from anything on the way.
  return kind === 'other'
    ? [answer]
    : [answer, "Your own login is fine: what fails is the API server's call to the kubelet"];
}

/** An error whose evidence starts with what was seen, and with who was calling whom. */
export function faultError(fault: Fault, code: ErrorCode, summary: string, details: ErrorDetails): KubecredError {
  return new KubecredError(code, summary, { ...details, evidence: [...describe(fault), ...(details.evidence ?? [])] });
}

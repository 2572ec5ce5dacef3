import { resolve } from 'node:path';
import type { Session } from '../../client/session.js';
import { statusError } from '../../client/status.js';
import { amend, KubecredError } from '../../core/error.js';
import { printable, quote } from '../../core/text.js';
import { type Claim, fail, pass, skip } from '../finding.js';
import { describeExposure, exposureOf, judgeExposure, loadExposure } from './exposure.js';
import { type Fault, nameKubelet } from './fault.js';
import { createInquiry, type Inquiry } from './inquiry.js';
import { probeLog, probeNode } from './probe.js';
import type { Program, Settings } from './settings/settings.js';
import { resolveSubject, type Subject } from './subject.js';
import type { Symptom } from './symptom.js';

export interface KubeletOptions {
  readonly node?: string;
  /** `NAME` in the context's namespace, or `NAMESPACE/NAME`. */
  readonly pod?: string;
  /** The path of a manifest, a systemd unit or another file with the API server's flags. */
  readonly apiserverFlags?: string;
  /** The path of the kubelet's configuration file, or of a file with its flags. */
  readonly kubeletConfig?: string;
  readonly signal?: AbortSignal;
  /** Milliseconds for each answer. Only one such wait is ever spent. */
  readonly timeout?: number;
}

type Files = Pick<Fault, 'apiServer' | 'kubelet'>;

/** Longer than the 10 s after which the API server gives up on a kubelet's handshake, and says so. */
const DEFAULT_TIMEOUT_MS = 12_000;

function asClaim(error: unknown): Claim {
  if (error instanceof KubecredError) return fail(error);
  throw error;
}

/** Asks for the pod's log, or goes through the node's proxy if there is no pod whose log the caller may read. */
async function probe(
  inquiry: Inquiry,
  subject: Subject,
  isPodNamed: boolean,
): Promise<{ subject: Subject; symptom: Symptom }> {
  if (!subject.pod) return { subject, symptom: await probeNode(inquiry, subject.node) };
  const symptom = await probeLog(inquiry, subject.pod);
  const { node } = subject;
  // A pod that was picked from a list may have been deleted since.
  const isUseless = symptom.kind === 'caller-forbidden' || symptom.kind === 'not-found';
  if (isPodNamed || node === undefined || !isUseless) return { subject, symptom };
  const direct = await probeNode(inquiry, node);
  return direct.kind === 'caller-forbidden' ? { subject, symptom } : { subject: { node }, symptom: direct };
}

function ownRights({ inquiry, subject, symptom }: Fault, isPodNamed: boolean): Claim {
  const evidence = [`The API server itself refused you, and asked no kubelet: ${printable(symptom.said, 400)}`];
  if (!isPodNamed || !subject.pod) {
    const lacking = subject.pod
      ? 'may read neither pods/log nor nodes/proxy'
      : 'may not read nodes/proxy, and no pod was found to try';
    return skip(`you ${lacking}`, [...evidence, 'With --pod, the right to read its log is enough']);
  }
  const { namespace, name } = subject.pod;
  const kubectl = (...words: string[]): string => inquiry.command('kubectl', 'create', ...words, '-n', namespace);
  return fail(
    new KubecredError('kubelet-caller-forbidden', `you may not read the log of pod ${quote(name)}`, {
      evidence,
      fix: [
        'Ask an administrator for that right:',
        kubectl('role', 'read-logs', '--verb=get', '--resource=pods,pods/log'),
        kubectl(
          'rolebinding',
          'read-logs',
          '--role=read-logs',
          `--user=${/User "(.*)" cannot /.exec(symptom.said)?.[1] ?? 'USER'}`,
        ),
      ].join('\n'),
    }),
  );
}

async function judge(fault: Fault, isPodNamed: boolean, guard: readonly string[]): Promise<Claim[]> {
  const { inquiry, subject, symptom } = fault;
  const { kind, status = 0, said } = symptom;
  switch (kind) {
    case 'works': {
      const tried = subject.pod
        ? `the log of pod ${subject.pod.namespace}/${subject.pod.name}`
        : "a log through the node's proxy";
      return [pass(`the API server can use ${nameKubelet(subject)}`, [`Asked for ${tried}`, ...guard])];
    }
    case 'unscheduled':
      return [skip(`pod ${quote(subject.pod?.name ?? '')} is not scheduled, so it has no kubelet`)];
    case 'not-proxied':
      return [skip("the API server does not proxy to this node's address", ['Name a pod on it with --pod'])];
    case 'caller-forbidden':
      return [ownRights(fault, isPodNamed)];
    case 'caller-unauthorized':
    case 'not-found': {
      const error = statusError(
        inquiry.session,
        status,
        Buffer.from(JSON.stringify({ kind: 'Status', message: said })),
      );
      const list = inquiry.command(
        'kubectl',
        'get',
        ...(subject.pod ? ['pods', '-n', subject.pod.namespace] : ['nodes']),
      );
      return [fail(kind === 'not-found' ? amend(error, { fix: `Choose one of those listed by:\n${list}` }) : error)];
    }
    default: {
      const { explain } = await import('./explain.js');
      return (await explain(fault, kind)).map(fail);
    }
  }
}

async function examine(inquiry: Inquiry, options: KubeletOptions, files: Files): Promise<Claim[]> {
  const chosen = await resolveSubject(inquiry, options);
  if ('summary' in chosen) return [chosen, ...judgeExposure(inquiry, 'the kubelet', exposureOf(files.kubelet))];
  const isPodNamed = options.pod !== undefined;
  const [probed, exposure] = await Promise.all([
    probe(inquiry, chosen, isPodNamed),
    loadExposure(inquiry, chosen.node, files.kubelet),
  ]);
  const verdict = await judge({ inquiry, ...probed, ...files }, isPodNamed, describeExposure(exposure));
  return [...verdict, ...judgeExposure(inquiry, nameKubelet(chosen), exposure)];
}

/** A file that cannot be used is a failure of its own, and the examination goes on without it. */
async function loadFiles(
  { session, timeout }: Inquiry,
  options: KubeletOptions,
): Promise<{ files: Files; problems: Claim[] }> {
  const problems: Claim[] = [];
  const load = async (program: Program, file: string | undefined): Promise<Settings | undefined> => {
    if (file === undefined) return undefined;
    const { loadSettings } = await import('./settings/load.js');
    const path = resolve(session.host.cwd, file);
    return loadSettings(program, path, timeout, options.signal).catch(
      (error: unknown) => void problems.push(asClaim(error)),
    );
  };
  const apiServer = await load('kube-apiserver', options.apiserverFlags);
  return { files: { apiServer, kubelet: await load('kubelet', options.kubeletConfig) }, problems };
}

/**
 * Checks the call that the API server makes to one kubelet for logs, exec and port-forward. It talks to the API server
 * only, and changes nothing. It rejects only when the signal fires.
 */
export async function examineKubelet(session: Session, options: KubeletOptions = {}): Promise<Claim[]> {
  const inquiry = createInquiry(session, options.timeout || DEFAULT_TIMEOUT_MS, options.signal);
  const { files, problems } = await loadFiles(inquiry, options);
  return [...problems, ...(await examine(inquiry, options, files).catch((error: unknown) => [asClaim(error)]))];
}

import { resolve } from 'node:path';
import type { Session } from '../../client/session.js';
import { KubecredError } from '../../core/error.js';
import { type Claim, fail } from '../finding.js';
import { describeExposure, exposureOf, judgeExposure, loadExposure } from './exposure.js';
import { type Fault, nameKubelet } from './fault.js';
import { createInquiry, type Inquiry } from './inquiry.js';
import { probeLog, probeNode } from './probe.js';
import type { Program, Settings } from './settings/settings.js';
import { resolveSubject, type Subject } from './subject.js';
import type { Symptom } from './symptom.js';
import { judge } from './verdict.js';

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

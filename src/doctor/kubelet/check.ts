import { resolve } from 'node:path';
import type { Session } from '../../client/session.js';
import { KubecredError } from '../../core/error.js';
import type { Access } from '../../kube/rbac.js';
import { fail, type Result } from '../result.js';
import type { CheckState } from '../check.js';
import type { DiagnoseOptions } from '../options.js';
import { describeExposure, exposureOf, judgeExposure, loadExposure } from './exposure.js';
import { type Fault, nameKubelet } from './fault.js';
import { createProbeClient, type ProbeClient } from './client.js';
import { probeLog, probeNode } from './probe.js';
import type { Program, ProgramSettings } from './settings/settings.js';
import { chooseKubelet, type ChosenKubelet } from './choose.js';
import { parseSymptom, type Symptom } from './symptom.js';
import { judge } from './verdict.js';

export interface KubeletOptions
  extends Pick<DiagnoseOptions, 'node' | 'pod' | 'apiserverFlags' | 'kubeletConfig' | 'signal'> {
  /** Milliseconds for each answer. Only one such wait is ever spent. */
  readonly timeout?: number;
}

type Files = Pick<Fault, 'apiServer' | 'kubelet'>;

/** Longer than the 10 s after which the API server gives up on a kubelet's handshake, and says so. */
const DEFAULT_TIMEOUT_MS = 12_000;

function toResult(error: unknown): Result {
  if (error instanceof KubecredError) return fail(error);
  throw error;
}

/** Asks for the pod's log, or goes through the node's proxy if there is no pod whose log the caller may read. */
async function probe(
  client: ProbeClient,
  subject: ChosenKubelet,
  isPodNamed: boolean,
): Promise<{ subject: ChosenKubelet; symptom: Symptom }> {
  if (!subject.pod) return { subject, symptom: await probeNode(client, subject.node) };
  const symptom = await probeLog(client, subject.pod);
  const { node } = subject;
  // A pod that was picked from a list may have been deleted since.
  const isUseless = symptom.kind === 'caller-forbidden' || symptom.kind === 'not-found';
  if (isPodNamed || node === undefined || !isUseless) return { subject, symptom };
  const direct = await probeNode(client, node);
  return direct.kind === 'caller-forbidden' ? { subject, symptom } : { subject: { node }, symptom: direct };
}

async function examine(client: ProbeClient, options: KubeletOptions, files: Files): Promise<Result[]> {
  const chosen = await chooseKubelet(client, options);
  if ('summary' in chosen) return [chosen, ...judgeExposure(client, 'the kubelet', exposureOf(files.kubelet))];
  const isPodNamed = options.pod !== undefined;
  const [probed, exposure] = await Promise.all([
    probe(client, chosen, isPodNamed),
    loadExposure(client, chosen.node, files.kubelet),
  ]);
  const verdict = await judge({ client, ...probed, ...files }, isPodNamed, describeExposure(exposure));
  return [...verdict, ...judgeExposure(client, nameKubelet(chosen), exposure)];
}

/** A file that cannot be used is a failure of its own, and the examination goes on without it. */
async function loadFiles(
  { session, timeout }: ProbeClient,
  options: KubeletOptions,
): Promise<{ files: Files; problems: Result[] }> {
  const problems: Result[] = [];
  const load = async (program: Program, file: string | undefined): Promise<ProgramSettings | undefined> => {
    if (file === undefined) return undefined;
    const { loadSettings } = await import('./settings/load.js');
    const path = resolve(session.host.cwd, file);
    return loadSettings(program, path, timeout, options.signal).catch(
      (error: unknown) => void problems.push(toResult(error)),
    );
  };
  const apiServer = await load('kube-apiserver', options.apiserverFlags);
  return { files: { apiServer, kubelet: await load('kubelet', options.kubeletConfig) }, problems };
}

/**
 * Checks the call that the API server makes to one kubelet for logs, exec and port-forward. It talks to the API server
 * only, and changes nothing. It rejects only when the signal fires.
 */
export async function examineKubelet(session: Session, options: KubeletOptions = {}): Promise<Result[]> {
  const client = createProbeClient(session, options.timeout || DEFAULT_TIMEOUT_MS, options.signal);
  const { files, problems } = await loadFiles(client, options);
  return [...problems, ...(await examine(client, options, files).catch((error: unknown) => [toResult(error)]))];
}

/** A command may meet another kubelet than doctor did, or another fault. The summary names both. */
function withTopic(result: Result): Result {
  return { ...result, topic: result.summary };
}

/** For a request of a command. Returns nothing unless the fault lies between the API server and a kubelet. */
export async function explainKubeletAnswer(
  { session, options }: CheckState<'session'>,
  access: Access,
  status: number,
  body: string,
): Promise<Result | undefined> {
  if ('path' in access || access.group) return undefined;
  const { resource, subresource, name, namespace } = access;
  const isPod = resource === 'pods' && /^(?:log|exec|attach|portforward)$/.test(subresource);
  if (!isPod && !(resource === 'nodes' && subresource === 'proxy')) return undefined;
  // The kubelet's refusal of a stream is passed on bare, as one through the node's proxy is.
  const symptom = parseSymptom(status, body, subresource === 'log' ? name : undefined);
  const isOwn = /^(?:works|unscheduled|untried|not-found|caller-.*)$/.test(symptom.kind);
  if (isOwn || (symptom.kind === 'other' && status < 500)) return undefined;
  const client = createProbeClient(session, options.requestTimeout || DEFAULT_TIMEOUT_MS, options.signal);
  const chosen = isPod
    ? await chooseKubelet(client, { pod: `${namespace}/${name}` })
    : { node: name.replace(/:.*/, '') };
  const subject = 'summary' in chosen ? { pod: { namespace, name } } : chosen;
  const [result] = await judge({ client, subject, symptom, ...(await loadFiles(client, options)).files }, true, []);
  return result && { ...withTopic(result), hop: 'kubelet', restates: ['kubelet'] };
}

export async function checkKubelet({ session, options, onProgress }: CheckState<'session'>): Promise<Result[]> {
  onProgress({ message: 'asking the API server to call a kubelet' });
  return (await examineKubelet(session, { ...options, timeout: options.requestTimeout })).map(withTopic);
}

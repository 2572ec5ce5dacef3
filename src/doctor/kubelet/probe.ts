import { apiPath } from '../../kube/api.js';
import { withoutSecrets } from '../../client/status.js';
import { hasCode } from '../../core/error.js';
import type { ProbeClient } from './client.js';
import type { PodRef } from './choose.js';
import { parseSymptom, type Symptom } from './symptom.js';

async function probe(client: ProbeClient, path: string, pod?: string): Promise<Symptom> {
  const started = performance.now();
  try {
    const { status, body } = await client.ask({ path, limit: 64 * 1024 });
    const symptom = parseSymptom(status, body.toString(), pod);
    const { said, user } = symptom;
    const mask = (text: string): string => withoutSecrets(client.session, text);
    return { ...symptom, said: mask(said), user: user && mask(user) };
  } catch (error) {
    if (!hasCode(error, 'request-timeout')) throw error;
    return { kind: 'silent', said: '', waited: performance.now() - started };
  }
}

/**
 * Asks for none of a pod's log, which takes the whole path of `kubectl logs`. `unverified` has the API server overlook
 * the kubelet's certificate for this one empty answer, to show what the next fault would be.
 */
export async function probeLog(client: ProbeClient, pod: PodRef, unverified = false): Promise<Symptom> {
  const { namespace, name, container } = pod;
  const query = new URLSearchParams({
    tailLines: '0',
    limitBytes: '1',
    ...(container && { container }),
    ...(unverified && { insecureSkipTLSVerifyBackend: 'true' }),
  });
  const symptom = await probe(
    client,
    `${apiPath`/api/v1/namespaces/${namespace}/pods/${name}/log`}?${query.toString()}`,
    name,
  );
  // A caller who is not allowed to read the pod learns its containers from the refusal.
  const offered = container ? undefined : /choose one of: \[([\w-]+)/.exec(symptom.said)?.[1];
  return offered ? probeLog(client, { ...pod, container: offered }, unverified) : symptom;
}

/** For a node with no pod to try. Unlike /healthz, this path needs the same rights and handlers as logs do. */
export async function probeNode(client: ProbeClient, node: string): Promise<Symptom> {
  const proxy = apiPath`/api/v1/nodes/${node}/proxy`;
  const symptom = await probe(client, `${proxy}/containerLogs/default/kubecred-doctor-no-such-pod/none`);
  if (symptom.status !== 404 || symptom.kind === 'works') return symptom;
  // A substitute for a kubelet, as on a virtual node, may word its 404 otherwise.
  const health = await probe(client, `${proxy}/healthz`);
  return health.kind === 'works' ? { ...health, kind: 'untried' } : health;
}

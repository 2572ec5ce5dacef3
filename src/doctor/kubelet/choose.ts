import * as v from 'valibot';
import { apiPath } from '../../kube/api.js';
import { usageError } from '../../core/error.js';
import { quote } from '../../core/text.js';
import { type Result, skip } from '../result.js';
import { type ProbeClient, parseProbeAnswer } from './client.js';
import { parseName } from './name.js';

export interface PodRef {
  readonly namespace: string;
  readonly name: string;
  readonly container?: string;
}

/** The kubelet to try. Its node is unknown only to a caller who is not allowed to read the pod. */
export type ChosenKubelet =
  { readonly node?: string; readonly pod: PodRef } | { readonly node: string; readonly pod?: never };

/** Enough to find a ready one, and few enough to be cheap in any cluster. */
const CANDIDATES = 5;

const conditionsSchema = v.nullish(
  v.array(v.object({ type: v.string(), status: v.string(), message: v.optional(v.string()) })),
  [],
);
const podSchema = v.object({
  metadata: v.object({ name: v.string(), namespace: v.optional(v.string()), deletionTimestamp: v.nullish(v.string()) }),
  spec: v.object({
    nodeName: v.optional(v.string()),
    containers: v.nullish(v.array(v.object({ name: v.string() })), []),
  }),
  status: v.optional(v.object({ conditions: conditionsSchema }), {}),
});
export const nodeSchema = v.object({
  metadata: v.object({ name: v.string() }),
  status: v.optional(v.object({ conditions: conditionsSchema }), {}),
});
const podsSchema = v.object({ items: v.nullish(v.array(podSchema), []) });
const nodesSchema = v.object({ items: v.nullish(v.array(nodeSchema), []) });

type Pod = v.InferOutput<typeof podSchema>;

function isReady({ status }: Pick<v.InferOutput<typeof nodeSchema>, 'status'>): boolean {
  return status.conditions.some((condition) => condition.type === 'Ready' && condition.status === 'True');
}

function kubeletOf({ metadata, spec }: Pod, namespace: string): ChosenKubelet {
  const pod = { namespace: metadata.namespace ?? namespace, name: metadata.name, container: spec.containers[0]?.name };
  return { node: spec.nodeName, pod };
}

async function namedPod(client: ProbeClient, text: string, node: string | undefined): Promise<ChosenKubelet | Result> {
  const [name = '', namespace = client.session.target.namespace] = parseName(text, 'pod').reverse();
  const answer = await client.ask({ path: apiPath`/api/v1/namespaces/${namespace}/pods/${name}` });
  const pod = parseProbeAnswer(answer, podSchema);
  // The right to read its log may be there anyway. If not, or if there is no such pod, the log says so.
  if (!pod) return { pod: { namespace, name } };
  const { nodeName } = pod.spec;
  if (!nodeName) return skip(`pod ${quote(name)} is not scheduled, so it has no kubelet`);
  if (node === undefined || node === nodeName) return kubeletOf(pod, namespace);
  throw usageError(
    `pod ${quote(name)} is on node ${quote(nodeName)}, not on ${quote(node)}`,
    'Give either --pod or --node.',
  );
}

/** Nothing if the pods cannot be listed, or if none is running. */
async function runningPod(
  client: ProbeClient,
  namespace: string | undefined,
  node?: string,
): Promise<ChosenKubelet | undefined> {
  const collection = namespace ? apiPath`/api/v1/namespaces/${namespace}/pods` : '/api/v1/pods';
  const fieldSelector = `status.phase=Running${node ? `,spec.nodeName=${node}` : ''}`;
  // The server's cache has an index by node. Without it, a search of all namespaces reads every pod from etcd.
  const bound = node && !namespace ? 'resourceVersion=0' : `limit=${CANDIDATES}`;
  const path = `${collection}?${bound}&fieldSelector=${encodeURIComponent(fieldSelector)}`;
  const pods = (parseProbeAnswer(await client.ask({ path }), podsSchema)?.items ?? []).filter(
    ({ metadata, spec }) => spec.nodeName && !metadata.deletionTimestamp && (!node || spec.nodeName === node),
  );
  const pod = pods.find(isReady) ?? pods[0];
  return pod && kubeletOf(pod, namespace ?? client.session.target.namespace);
}

async function onNode(client: ProbeClient, node: string): Promise<ChosenKubelet> {
  const { namespace } = client.session.target;
  return (await runningPod(client, namespace, node)) ?? (await runningPod(client, undefined, node)) ?? { node };
}

/** Chooses the kubelet to try, and a pod of it if one can be found. A result says why there is none. */
export async function chooseKubelet(
  client: ProbeClient,
  asked: { readonly node?: string; readonly pod?: string },
): Promise<ChosenKubelet | Result> {
  const node = asked.node === undefined ? undefined : parseName(asked.node, 'node')[0];
  if (asked.pod !== undefined) return namedPod(client, asked.pod, node);
  if (node !== undefined) return onNode(client, node);

  const own = await runningPod(client, client.session.target.namespace);
  if (own) return own;
  const answer = await client.ask({ path: `/api/v1/nodes?limit=${CANDIDATES}` });
  const nodes = parseProbeAnswer(answer, nodesSchema)?.items;
  if (!nodes) {
    const reason =
      answer.status === 403
        ? 'you are not allowed to list nodes'
        : `the server gave no list of nodes (${answer.status})`;
    return skip(`no running pod was found to try, and ${reason}`, ['Name a pod with --pod, or a node with --node']);
  }
  const chosen = (nodes.find(isReady) ?? nodes[0])?.metadata.name;
  if (chosen === undefined) return skip('the cluster has no nodes');
  return (await runningPod(client, undefined, chosen)) ?? { node: chosen };
}

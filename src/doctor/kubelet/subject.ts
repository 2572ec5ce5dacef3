import * as v from 'valibot';
import { apiPath } from '../../kube/api.js';
import { usageError } from '../../core/error.js';
import { quote } from '../../core/text.js';
import { type Claim, skip } from '../finding.js';
import { type Inquiry, parseAnswer } from './inquiry.js';

export interface PodRef {
  readonly namespace: string;
  readonly name: string;
  readonly container?: string;
}

/** The kubelet to try. Its node is unknown only to a caller who may not read the pod. */
export type Subject =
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

function subjectOf({ metadata, spec }: Pod, namespace: string): Subject {
  const pod = { namespace: metadata.namespace ?? namespace, name: metadata.name, container: spec.containers[0]?.name };
  return { node: spec.nodeName, pod };
}

/** `NAME`, `NAMESPACE/NAME`, or `pod/NAME` as `kubectl get -o name` prints it. */
export function parseName(text: string, kind: 'pod' | 'node'): string[] {
  const parts = text
    .trim()
    .replace(new RegExp(`^${kind}s?/`), '')
    .split('/');
  if (parts.length <= (kind === 'pod' ? 2 : 1) && parts.every((part) => /^[\w][\w.:-]{0,252}$/.test(part)))
    return parts;
  const forms = kind === 'pod' ? 'NAME or NAMESPACE/NAME' : 'NAME';
  throw usageError(`${quote(text)} is not the name of a ${kind}`, `Write --${kind} ${forms}.`);
}

async function namedPod(inquiry: Inquiry, text: string, node: string | undefined): Promise<Subject | Claim> {
  const [name = '', namespace = inquiry.session.target.namespace] = parseName(text, 'pod').reverse();
  const answer = await inquiry.ask({ path: apiPath`/api/v1/namespaces/${namespace}/pods/${name}` });
  const pod = parseAnswer(answer, podSchema);
  // The right to read its log may be there all the same. If not, or if there is no such pod, the log says so.
  if (!pod) return { pod: { namespace, name } };
  const { nodeName } = pod.spec;
  if (!nodeName) return skip(`pod ${quote(name)} is not scheduled, so it has no kubelet`);
  if (node === undefined || node === nodeName) return subjectOf(pod, namespace);
  throw usageError(
    `pod ${quote(name)} is on node ${quote(nodeName)}, not on ${quote(node)}`,
    'Give either --pod or --node.',
  );
}

/** Nothing if the pods may not be listed, or if none is running. */
async function runningPod(
  inquiry: Inquiry,
  namespace: string | undefined,
  node?: string,
): Promise<Subject | undefined> {
  const collection = namespace ? apiPath`/api/v1/namespaces/${namespace}/pods` : '/api/v1/pods';
  const fieldSelector = `status.phase=Running${node ? `,spec.nodeName=${node}` : ''}`;
  // The server's cache has an index by node. Without it, a search of all namespaces reads every pod from etcd.
  const bound = node && !namespace ? 'resourceVersion=0' : `limit=${CANDIDATES}`;
  const path = `${collection}?${bound}&fieldSelector=${encodeURIComponent(fieldSelector)}`;
  const pods = (parseAnswer(await inquiry.ask({ path }), podsSchema)?.items ?? []).filter(
    ({ metadata, spec }) => spec.nodeName && !metadata.deletionTimestamp && (!node || spec.nodeName === node),
  );
  const pod = pods.find(isReady) ?? pods[0];
  return pod && subjectOf(pod, namespace ?? inquiry.session.target.namespace);
}

async function onNode(inquiry: Inquiry, node: string): Promise<Subject> {
  const { namespace } = inquiry.session.target;
  return (await runningPod(inquiry, namespace, node)) ?? (await runningPod(inquiry, undefined, node)) ?? { node };
}

/** Chooses the kubelet to try, and a pod of it if one can be found. A claim says why there is none. */
export async function resolveSubject(
  inquiry: Inquiry,
  asked: { readonly node?: string; readonly pod?: string },
): Promise<Subject | Claim> {
  const node = asked.node === undefined ? undefined : parseName(asked.node, 'node')[0];
  if (asked.pod !== undefined) return namedPod(inquiry, asked.pod, node);
  if (node !== undefined) return onNode(inquiry, node);

  const own = await runningPod(inquiry, inquiry.session.target.namespace);
  if (own) return own;
  const answer = await inquiry.ask({ path: `/api/v1/nodes?limit=${CANDIDATES}` });
  const nodes = parseAnswer(answer, nodesSchema)?.items;
  if (!nodes) {
    const reason =
      answer.status === 403 ? 'you may not list nodes' : `the server gave no list of nodes (${answer.status})`;
    return skip(`no running pod was found to try, and ${reason}`, ['Name a pod with --pod, or a node with --node']);
  }
  const chosen = (nodes.find(isReady) ?? nodes[0])?.metadata.name;
  if (chosen === undefined) return skip('the cluster has no nodes');
  return (await runningPod(inquiry, undefined, chosen)) ?? { node: chosen };
}

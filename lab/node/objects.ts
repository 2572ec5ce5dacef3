import { grant } from '../rbac.js';
import { NODE_NAME } from './namespaces.js';
import { IMAGE } from './runtime.js';

export const POD_NAME = 'demo';
export const POD_PORT = 8080;
export const POD_GREETING = 'hello from demo';
/** The kubelet's identity under kubelet-no-sar. */
export const NO_REVIEWS_USER = 'kubelet-without-reviews';

const SCRIPT = `httpd -p ${POD_PORT} -h /www; echo ${POD_GREETING}; while read line; do echo "got $line"; done; sleep 2147483647`;

const KUBELET_RESOURCES =
  'nodes nodes/status pods pods/status services events leases csinodes csidrivers runtimeclasses';

/** The limited users and the pod. No scheduler runs, so the pod names its node. */
export const NODE_OBJECTS: readonly object[] = [
  ...grant('logs', [{ verbs: ['get'], resources: ['pods', 'pods/log'] }]),
  ...grant('execer', [{ verbs: ['get', 'create'], resources: ['pods', 'pods/exec', 'pods/portforward'] }]),
  ...grant('proxy', [{ verbs: ['get'], resources: ['nodes/proxy'] }]),
  ...grant(NO_REVIEWS_USER, [
    {
      verbs: ['*'],
      apiGroups: ['', 'coordination.k8s.io', 'storage.k8s.io', 'node.k8s.io'],
      resources: KUBELET_RESOURCES.split(' '),
    },
  ]),
  { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'default', namespace: 'default' } },
  {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: POD_NAME, namespace: 'default' },
    spec: {
      nodeName: NODE_NAME,
      hostNetwork: true,
      dnsPolicy: 'Default',
      automountServiceAccountToken: false,
      enableServiceLinks: false,
      terminationGracePeriodSeconds: 1,
      containers: [
        { name: 'main', image: IMAGE, imagePullPolicy: 'Never', stdin: true, command: ['sh', '-c', SCRIPT] },
      ],
    },
  },
];

import { type Manifest, planMetadata } from '../../kube/manifests.js';
import { CONSUMER_NAMES } from '../consumers/index.js';
import { LINK_GROUP, LINK_VERSION } from '../names.js';

const text = (description: string, more?: object): object => ({ type: 'string', description, ...more });
const flag = (description: string): object => ({ type: 'boolean', description });
const list = (description: string, items: object, more?: object): object => ({
  type: 'array',
  description,
  items,
  ...more,
});
const fields = (properties: object, ...required: string[]): object => ({
  type: 'object',
  properties,
  ...(required.length > 0 && { required }),
});

const RIGHT = fields({
  clusterRole: text('A ClusterRole on the remote. Set either this or role.'),
  role: text('A Role in each of the namespaces.'),
  namespaces: list('Where the role applies. By default, in remoteNamespace.', { type: 'string' }),
  clusterWide: flag('Bind the ClusterRole in every namespace.'),
});

const CONSUMER = fields(
  {
    for: text("The program, which decides the Secret's format.", { enum: CONSUMER_NAMES }),
    namespace: text('Where its Secret is, on the control plane.'),
    secretName: text('In place of the usual name of its Secret.'),
    labels: { type: 'object', description: 'More labels for its Secret.', additionalProperties: { type: 'string' } },
    project: text('For argocd: the one project that can use the cluster.'),
    duration: text('The token lifetime to ask for, such as 24h or 30d.'),
    remoteNamespace: text('The namespace of its account on the remote. By default, the same name as namespace.'),
    serviceAccount: text('An existing account on the remote, in place of a dedicated one.'),
    rights: list('Its roles on the remote. There are none by default.', RIGHT),
  },
  'for',
  'namespace',
);

const SPEC = fields(
  {
    server: text("The remote's address, as the control plane reaches it.", { pattern: '^https://' }),
    certificateAuthorityData: text("The remote's CA, as base64 of PEM."),
    tlsServerName: text("The name in the remote's certificate, if it is not that of server."),
    renewer: text('How tokens are renewed. By default, anchor.', { enum: ['anchor', 'rolling', 'federated'] }),
    admissionPolicy: flag('Have the remote refuse the renewer any token but a bound one.'),
    consumers: list('The programs that get a login. Each has an identity of its own.', CONSUMER, { minItems: 1 }),
  },
  'server',
  'consumers',
);

const CONDITION = fields(
  {
    type: { type: 'string' },
    status: { type: 'string' },
    reason: { type: 'string' },
    message: { type: 'string' },
    observedGeneration: { type: 'integer' },
    lastTransitionTime: { type: 'string', format: 'date-time' },
  },
  'type',
  'status',
);

const STATUS = fields({
  observedGeneration: { type: 'integer' },
  conditions: list('Ready is True while every consumer can log in and its token can be renewed.', CONDITION),
  expiresAt: text('When the first of the tokens expires.'),
  renewAt: text('When the first of the tokens is renewed.'),
  code: text("kubecred's error code, while the link is not ready."),
  fix: text('What to do about it.'),
  warnings: list('What may stop a consumer, although its token works.', { type: 'string' }),
});

const READY = '.status.conditions[?(@.type=="Ready")]';

export function planCrd(): Manifest {
  // A column of the type "date" shows an age, and "<invalid>" for a time in the future.
  const additionalPrinterColumns = [
    { name: 'Server', type: 'string', jsonPath: '.spec.server' },
    { name: 'Ready', type: 'string', jsonPath: `${READY}.status` },
    { name: 'Expires', type: 'string', jsonPath: '.status.expiresAt' },
    { name: 'Reason', type: 'string', jsonPath: `${READY}.reason` },
    { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
    { name: 'Message', type: 'string', jsonPath: `${READY}.message`, priority: 1 },
  ];
  const openAPIV3Schema = {
    description: 'Logins to a remote cluster for programs on this one. It holds no secret.',
    ...fields({ spec: SPEC, status: STATUS }, 'spec'),
  };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: planMetadata(`links.${LINK_GROUP}`),
    spec: {
      group: LINK_GROUP,
      scope: 'Namespaced',
      names: { kind: 'Link', listKind: 'LinkList', plural: 'links', singular: 'link' },
      versions: [
        {
          name: LINK_VERSION,
          served: true,
          storage: true,
          subresources: { status: {} },
          additionalPrinterColumns,
          schema: { openAPIV3Schema },
        },
      ],
    },
  };
}

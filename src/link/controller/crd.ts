import { toJsonSchema } from '@valibot/to-json-schema';
import * as v from 'valibot';
import { type Manifest, planMetadata } from '../../kube/manifests.js';
import { LINK_GROUP, LINK_VERSION } from '../names.js';
import { linkStatusSchema } from '../report.js';
import { specSchema } from '../resource/schema.js';

/** A structural schema, as a CRD needs: the API server drops unknown fields and nulls itself. */
function toOpenApi(schema: v.GenericSchema): object {
  const { $schema: _dialect, ...converted } = toJsonSchema(schema, {
    ignoreActions: ['check', 'raw_transform'],
    overrideSchema: ({ valibotSchema: { type }, jsonSchema }) => {
      if (type === 'custom') return { type: 'object', additionalProperties: { type: 'string' } };
      if (type === 'strict_object') return { ...jsonSchema, additionalProperties: undefined };
      const [wrapped] = jsonSchema.anyOf ?? [];
      return type === 'nullish' && typeof wrapped === 'object' ? wrapped : undefined;
    },
    overrideAction: ({ valibotAction, jsonSchema }) =>
      valibotAction.type === 'metadata' ? { ...jsonSchema, ...Reflect.get(valibotAction, 'metadata') } : undefined,
  });
  return converted;
}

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
    ...toOpenApi(v.object({ spec: specSchema, status: v.optional(linkStatusSchema) })),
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

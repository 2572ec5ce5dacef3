import * as v from 'valibot';
import { callApi } from '../kube/api.js';
import { decodeText, isMapping } from '../core/encoding.js';
import { ignoring } from '../core/error.js';
import { type Cluster, objectPath, type ObjectRef } from '../kube/objects.js';
import type { Labels } from '../kube/manifests.js';
import { toBase64 } from '../kubeconfig/write.js';

/** Valibot's `record` would drop a key such as "constructor", which an update would then delete. */
export const textMap = v.optional(
  v.custom<Labels>((map) => isMapping(map) && Object.values(map).every((text) => typeof (text ?? '') === 'string')),
);

/** Loose, so that an update sends back the owners, finalizers and whatever else others have set. */
export const secretSchema = v.looseObject({
  metadata: v.looseObject({
    name: v.string(),
    namespace: v.string(),
    uid: v.string(),
    resourceVersion: v.string(),
    labels: textMap,
    annotations: textMap,
  }),
  type: v.string(),
  data: textMap,
});

export type SecretObject = v.InferOutput<typeof secretSchema>;

/** The part of a Secret that kubecred writes. `data` is plain text. */
export interface SecretContent {
  readonly labels?: Labels;
  readonly annotations?: Labels;
  readonly data: Labels;
}

export function secretRef({ namespace, name }: { readonly namespace: string; readonly name: string }): ObjectRef {
  return { apiVersion: 'v1', kind: 'Secret', metadata: { name, namespace } };
}

export function textOf(secret: Pick<SecretObject, 'data'>, key: string): string {
  const encoded = secret.data?.[key];
  return typeof encoded === 'string' ? decodeText(Buffer.from(encoded, 'base64')) : '';
}

export function withoutKeys(map: Labels = {}, keys: readonly string[] = []): Labels {
  return Object.fromEntries(Object.entries(map).filter(([key]) => !keys.includes(key)));
}

export function encodeData(data: Labels): Labels {
  return Object.fromEntries(Object.entries(data).map(([key, text]) => [key, toBase64(text)]));
}

export function loadSecret({ session, signal }: Cluster, ref: ObjectRef): Promise<SecretObject | undefined> {
  return callApi(session, { path: objectPath(ref), signal }, secretSchema).catch(ignoring('not-found'));
}

/** One write, laid over what others wrote. It is a `conflict` if the Secret has changed since it was read. */
export function updateSecret(
  { session, signal }: Cluster,
  secret: SecretObject,
  { labels, annotations, data }: SecretContent,
): Promise<SecretObject> {
  const { metadata } = secret;
  const body = {
    ...secret,
    metadata: {
      ...metadata,
      labels: { ...metadata.labels, ...labels },
      annotations: { ...metadata.annotations, ...annotations },
    },
    data: { ...secret.data, ...encodeData(data) },
  };
  return callApi(session, { method: 'PUT', path: objectPath(secretRef(metadata)), body, signal }, secretSchema);
}

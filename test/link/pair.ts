import { parse, stringify } from 'yaml';
import { bodyOf, type Cluster, createScratch, kubeconfigText, startCluster, until } from '../../lab/index.js';
import { openSession } from '../../src/client/open.js';
import { objectPath } from '../../src/kube/objects.js';
import { type AddRequest, planAdd } from '../../src/link/admin/add.js';
import { applyPlan } from '../../src/link/admin/apply.js';
import { planApply } from '../../src/link/admin/plan.js';
import { planRekey } from '../../src/link/admin/rekey.js';
import { planRemoval } from '../../src/link/admin/remove.js';
import { planCrd } from '../../src/link/controller/crd.js';
import { planController } from '../../src/link/controller/manifests.js';
import { runOnce } from '../../src/link/controller/run.js';
import { parseRecord, unlessInvalid } from '../../src/link/record.js';
import { formatLinkResource } from '../../src/link/resource/format.js';
import { parseLinkResource } from '../../src/link/resource/parse.js';
import { loadSource } from '../../src/link/store.js';

export const HOUR = 3600;
export const DAY = 24 * HOUR;
export const JWT = /eyJ[\w-]+\.[\w-]+\.[\w-]+/;

// It is only ever compared: the remote is told to read the keys at the hub's own address.
export const HUB_ISSUER = 'https://127.0.0.1/hub';

const rbac = 'rbac.authorization.k8s.io/v1';

const CLIENT_CONFIG_CRD = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: 'clientconfigs.config.k8ssandra.io' },
  spec: {
    group: 'config.k8ssandra.io',
    scope: 'Namespaced',
    names: { kind: 'ClientConfig', plural: 'clientconfigs' },
    versions: [
      {
        name: 'v1beta1',
        served: true,
        storage: true,
        schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
      },
    ],
  },
};

export function claimsOf(token: string) {
  return JSON.parse(Buffer.from(token.split('.')[1], 'base64url').toString());
}

/** The controller's log. */
export function logLines(stderr: string) {
  return stderr
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
}

export function secretPath(namespace: string, name = '') {
  return `/api/v1/namespaces/${namespace}/secrets/${name}`;
}

export function linkPath(namespace: string, name = '') {
  return `/apis/kubecred.dev/v1alpha1/namespaces/${namespace}/links/${name}`;
}

/** Every object of the kinds that a link makes, with its version, to show that nothing was written. */
export async function inventory(cluster: Cluster, selector = 'app.kubernetes.io/managed-by=kubecred') {
  const paths = [
    ...['namespaces', 'secrets', 'serviceaccounts'].map((kind) => `/api/v1/${kind}`),
    ...['roles', 'rolebindings', 'clusterroles', 'clusterrolebindings'].map((kind) => `/apis/${rbac}/${kind}`),
    '/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies',
  ];
  const lists = await Promise.all(
    paths.map((path) => bodyOf(cluster.request('GET', `${path}?labelSelector=${selector}`))),
  );
  return lists.flatMap(({ kind, items }) =>
    items.map(
      ({ metadata }) =>
        `${kind.replace('List', '')} ${metadata.namespace}/${metadata.name} ${metadata.resourceVersion}`,
    ),
  );
}

/** As `cluster.apply`, without starting kubectl. For kinds whose plural is regular. */
export async function applyObjects(cluster: Cluster, objects: object[]) {
  const headers = { 'content-type': 'application/apply-patch+yaml' };
  for (const object of objects) {
    await bodyOf(cluster.request('PATCH', `${objectPath(object)}?fieldManager=test&force=true`, object, { headers }));
  }
}

export function namespaceOf(name: string, labels?: object) {
  return { apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels } };
}

/**
 * Two real clusters: the control plane `hub`, which has no controller manager, and the remote `east`, which grants a
 * token 24 h at most, as EKS does, and trusts no issuer until `trust` is called.
 */
export async function startPair(eastFlags = async (_scratch) => ({})) {
  const scratch = await createScratch();
  const trust = (config: object) => scratch.write('authentication.yaml', stringify(config));
  const apiServerFlags = {
    'service-account-max-token-expiration': '24h',
    'authentication-config': await trust({
      apiVersion: 'apiserver.config.k8s.io/v1',
      kind: 'AuthenticationConfiguration',
    }),
    ...(await eastFlags(scratch)),
  };
  const [hub, east] = await Promise.all([
    startCluster({ apiServerFlags: { 'service-account-issuer': HUB_ISSUER } }),
    startCluster({ controllerManager: true, apiServerFlags }),
  ]);
  const contextOf = (name: string, cluster: Cluster) => ({
    name,
    cluster: cluster.cluster,
    user: { token: cluster.staticTokens.admin },
  });
  const kubeconfig = await scratch.write('admin.yaml', kubeconfigText(contextOf('hub', hub), contextOf('east', east)));
  const open = async (context: string) => ({ session: await openSession({ kubeconfig, context, host: { env: {} } }) });
  const admins = { controlPlane: await open('hub'), remote: await open('east') };
  const rules = [{ apiGroups: [''], resources: ['pods'], verbs: ['list'] }];
  // Both serve Links, and only the hub serves ClientConfigs.
  await applyObjects(hub, [planCrd(), CLIENT_CONFIG_CRD, namespaceOf('apps')]);
  await applyObjects(east, [
    planCrd(),
    ...['apps', 'kubecred-renewers'].map((name) => namespaceOf(name)),
    { apiVersion: rbac, kind: 'ClusterRole', metadata: { name: 'pod-reader' }, rules },
  ]);
  const untilServed = (cluster: Cluster, api: string, kind: string) =>
    until(async () => (await cluster.request('GET', `/apis/${api}`)).text.includes(`"${kind}"`));
  for (const cluster of [hub, east]) await untilServed(cluster, 'kubecred.dev/v1alpha1', 'Link');
  await untilServed(hub, 'config.k8ssandra.io/v1beta1', 'ClientConfig');

  const cli = (args: string[]) => scratch.cli(args, { env: { KUBECONFIG: kubeconfig } });
  const secret = async (namespace: string, name: string) => {
    const object = await bodyOf(hub.request('GET', secretPath(namespace, name)));
    const text = Object.fromEntries(Object.entries(object.data ?? {}).map(([key, value]) => [key, atob(value)]));
    return { ...object, text, token: JWT.exec(Object.values(text).join('\n'))?.[0] };
  };
  const patch = (namespace: string, name: string, body: object) =>
    bodyOf(hub.request('PATCH', secretPath(namespace, name), body));
  /** The result has the record as `link`, with its first consumer's worker and handle. */
  const carryOut = async (by, pending) => {
    const plan = await pending;
    const applied = await applyPlan(by, plan);
    const link = applied.source.record && parseRecord(applied.source.record);
    const [{ worker, handle, remoteNamespace: namespace } = {}] = link?.consumers ?? [];
    const warnings = [...plan.warnings, ...applied.warnings];
    return { ...applied, plan, warnings, link: { ...link, handle, worker: { ...worker, namespace } } };
  };
  const manifest = (namespace: string, name: string, consumers: object[], spec: object = {}) => ({
    apiVersion: 'kubecred.dev/v1alpha1',
    kind: 'Link',
    metadata: { name, namespace },
    spec: { server: east.server, consumers, ...spec },
  });

  return {
    trust,
    manifest,
    /** Writes Links to a file, and returns its path. */
    file: (name: string, ...links: object[]) =>
      scratch.write(`links/${name}`, links.map((link) => stringify(link)).join('---\n')),
    apply: (link: object, by = admins) => carryOut(by, planApply(by, parseLinkResource(link, 'kubecred-system'))),
    removal: async (namespace: string, name: string) =>
      planRemoval(admins.controlPlane, admins.remote, await loadSource(admins.controlPlane, { namespace, name })),
    hub,
    east,
    scratch,
    kubeconfig,
    admins,
    cli,
    secret,
    patch,
    /** A link whose record is in `namespace`, and whose consumers are in `apps`. */
    add: (namespace: string, name: string, more: Partial<AddRequest> = {}, by = admins) =>
      carryOut(
        by,
        planAdd(by, {
          namespace,
          name,
          consumers: ['kubeconfig'],
          consumerNamespace: 'apps',
          clusterRoles: ['pod-reader'],
          ...more,
        }),
      ),
    rekey: async (namespace: string, name: string, repair: boolean, by = admins) =>
      carryOut(by, planRekey(by, await loadSource(by.controlPlane, { namespace, name }), { repair })),
    /** One pass of the controller, in this process. Returns the reports by name. */
    async pass(namespace: string, options = {}, access = admins.controlPlane) {
      const reports = await runOnce(access, { namespace, log: () => {}, ...options });
      return Object.fromEntries(reports.map((report) => [report.name, report]));
    },
    /** Applies the controller's manifests, and returns a kubeconfig with their service account and no other right. */
    async deploy(namespace: string) {
      await applyObjects(hub, [
        namespaceOf(namespace, { 'pod-security.kubernetes.io/enforce': 'restricted' }),
        ...planController({ namespace }).filter(({ kind }) => kind !== 'CustomResourceDefinition'),
      ]);
      const token = await hub.mintServiceAccountToken('kubecred-controller', { namespace });
      return hub.writeKubeconfig({ user: { token } });
    },
    /** Makes the token in a Secret older, by signing it again with the remote's key. */
    async age(namespace: string, name: string, seconds: number) {
      const { text, token } = await secret(namespace, name);
      const aged = east.shiftToken(token, -seconds);
      const [key, value] = Object.entries(text).find(([, held]) => held.includes(token));
      await patch(namespace, name, { stringData: { [key]: value.replace(token, aged) } });
      return aged;
    },
    /** Its Link is changed to match. */
    async editRecord(namespace: string, name: string, change: object) {
      const settings = parse((await secret(namespace, name)).text['link.json']);
      const stringData = { 'link.json': JSON.stringify({ ...settings, ...change }) };
      const record = await patch(namespace, name, { stringData });
      const link = unlessInvalid(() => parseRecord(record));
      if (link) await bodyOf(hub.request('PATCH', linkPath(namespace, name), { spec: formatLinkResource(link).spec }));
    },
    /** The status with which the remote answers a token that lists pods. */
    statusOf: async (token: string, namespace = 'apps') =>
      (await east.request('GET', `/api/v1/namespaces/${namespace}/pods`, undefined, { token })).status,
    /** The same token with a new signature, which the remote's 10 s cache of tokens does not have. */
    uncached: (token: string) => east.shiftToken(token, 0),
    async stop() {
      await Promise.all([admins.controlPlane.session.close(), admins.remote.session.close()]);
      await Promise.all([hub.stop(), east.stop(), scratch.remove()]);
    },
  };
}

export type Pair = Awaited<ReturnType<typeof startPair>>;

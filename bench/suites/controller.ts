import { Agent } from 'node:https';
import pLimit from 'p-limit';
import { parseAllDocuments } from 'yaml';
import {
  bodyOf,
  type Cluster,
  createScratch,
  type Scratch,
  sendRequest,
  startCluster,
  startSilentListener,
  stdoutOf,
  until,
} from '../../lab/index.js';
import { withTeardown } from '../../lab/teardown.js';
import { Secret } from '../../src/core/secret.js';
import type { Manifest } from '../../src/kube/manifests.js';
import { collectionPath, describeObject, objectPath } from '../../src/kube/objects.js';
import { chooseSubject, type Draft } from '../../src/link/admin/draft.js';
import { pinLink } from '../../src/link/admin/generation.js';
import { planConsumerSecret, planControllerObjects, planRecord } from '../../src/link/admin/plan-local.js';
import {
  createGenerationSuffix,
  objectsOf,
  planAccess,
  planAttestation,
  planGeneration,
  planWorker,
} from '../../src/link/admin/plan-remote.js';
import { baseName, deriveLinkId, LINK_API, RENEWER_NAMESPACE } from '../../src/link/names.js';
import { renderSecret } from '../../src/link/published.js';
import { planNamespace } from '../../src/link/rbac.js';
import { formatRecord } from '../../src/link/record.js';
import { formatLinkResource } from '../../src/link/resource/format.js';
import type { Consumer } from '../../src/link/spec.js';
import { parseBoundToken } from '../../src/link/token.js';
import { type Figure, peakMegabytes, type Suite } from '../measure.js';

const LINKS_IN_A_NAMESPACE = 20;
const DEAD = 50;
const WIPES = 5;
// Each kind of run is as often early as late, so that warm caches and a growing etcd favour neither.
const WITH_DEAD = [false, true, true, false];
const DUE_SECONDS = 13 * 3600;
// An API server writes this label at an anchor's first use of the day. If it stayed, only the first run would wait for that.
const UNUSED_TODAY = { metadata: { labels: { 'kubernetes.io/legacy-token-last-used': null } } };

interface Bench {
  readonly hub: Cluster;
  readonly remote: Cluster;
  readonly scratch: Scratch;
  readonly agent: Agent;
}

interface Stored {
  readonly metadata: { readonly name: string; readonly uid: string };
  readonly data?: Readonly<Record<string, string>>;
  readonly status?: { readonly token?: string; readonly expiresAt?: string };
  readonly items?: readonly Stored[];
}

/** A link's objects, on the control plane unless noted. */
interface Made {
  /** The consumer's, with a token that is due. */
  readonly secret: Manifest;
  /** The record and the Link. */
  readonly link: readonly Manifest[];
  /** On the remote. */
  readonly anchor: Manifest;
}

interface Run {
  readonly seconds: number;
  /** Until every link has also been checked, and is watched. */
  readonly checkedSeconds: number;
  readonly megabytes: number;
  /** The longest of the waits for a wiped token. */
  readonly wipeSeconds: number;
}

function send({ agent }: Bench, cluster: Cluster, method: string, path: string, body?: unknown): Promise<Stored> {
  const request = { method, body, token: cluster.staticTokens.admin, ca: cluster.ca.cert, agent };
  return bodyOf(sendRequest<Stored>(cluster.server + path, request));
}

/** The objects of `link apply`, without its checks, and with a token that is due. */
async function createLink(bench: Bench, namespace: string, name: string, home: string, server: string): Promise<Made> {
  const { hub, remote } = bench;
  const right = { kind: 'ClusterRole', name: 'view', namespace: home } as const;
  const probes = [{ right, verb: 'get', group: '', resource: 'pods' }];
  const declared: Consumer = {
    for: 'kubeconfig',
    namespace: home,
    name,
    seconds: 86_400,
    remoteNamespace: home,
    rights: [right],
    probes,
  };
  const spec = {
    name,
    namespace,
    server,
    certificateAuthority: remote.ca.cert,
    mode: 'anchor',
    id: deriveLinkId('bench', { name, namespace }),
    consumers: [declared],
  } as const;
  const consumer = { ...declared, subject: chooseSubject(spec, declared) };
  const draft: Draft = { ...spec, consumers: [consumer] };
  const [generation, worker] = [
    planGeneration(draft, `${baseName(draft)}-${createGenerationSuffix()}`),
    planWorker(draft, consumer),
  ];
  const uids = new Map<string, string>();
  for (const object of [...objectsOf(generation), worker, ...planAccess(draft, consumer), ...planAttestation(draft)]) {
    uids.set(describeObject(object), (await send(bench, remote, 'POST', collectionPath(object), object)).metadata.uid);
  }
  const request = {
    expirationSeconds: consumer.seconds,
    boundObjectRef: { apiVersion: 'v1', kind: 'Secret', name: generation.name },
  };
  const { status } = await send(bench, remote, 'POST', `${objectPath(worker)}/token`, { spec: request });
  const due = parseBoundToken(new Secret(remote.shiftToken(status?.token ?? '', -DUE_SECONDS)));
  if (!due) throw new Error('The remote gave no token');
  const anchor = await until(
    async () => (await send(bench, remote, 'GET', objectPath(generation.renewerSecret))).data?.token,
    { intervalMs: 250 },
  );
  const link = pinLink(draft, generation, new Secret(atob(anchor)), (object) => uids.get(describeObject(object)));
  const secret = planConsumerSecret(draft, consumer, renderSecret(draft, consumer, due, due.issuedAt));
  const own = [planRecord(draft, { data: formatRecord(link) }), formatLinkResource(draft)];
  for (const object of [...planControllerObjects(draft), secret, ...own]) {
    await send(bench, hub, 'POST', collectionPath(object), object);
  }
  return { secret, link: own, anchor: generation.renewerSecret };
}

async function createLinks(
  bench: Bench,
  namespace: string,
  prefix: string,
  servers: readonly string[],
): Promise<Made[]> {
  const homeOf = (index: number): string => `${namespace}-${prefix}-${Math.floor(index / LINKS_IN_A_NAMESPACE)}`;
  const homes = [...new Set(servers.map((_, index) => homeOf(index)))].map((name) => planNamespace(name));
  await Promise.all([bench.hub.apply(homes), bench.remote.apply([...homes, planNamespace(RENEWER_NAMESPACE)])]);
  return pLimit(32).map(servers, (server, index) =>
    createLink(bench, namespace, `${prefix}-${index}`, homeOf(index), server),
  );
}

/** Returns a kubeconfig with only the rights that the controller is deployed with. */
async function deploy({ hub, scratch }: Bench, namespace: string): Promise<string> {
  const manifests = await stdoutOf(scratch.cli(['controller', 'manifests', '-n', namespace]));
  await hub.apply([planNamespace(namespace), ...parseAllDocuments(manifests).map((document) => document.toJS())]);
  await stdoutOf(hub.kubectl(['wait', '--for=condition=Established', 'crd/links.kubecred.dev']));
  return hub.writeKubeconfig({
    user: { token: await hub.mintServiceAccountToken('kubecred-controller', { namespace }) },
  });
}

/** From the start of `controller` to its last renewal. Then a few tokens are wiped under it. */
async function renew(bench: Bench, namespace: string, kubeconfig: string, made: readonly Made[]): Promise<Run> {
  const secrets = made.map(({ secret }) => secret);
  await pLimit(16).map(secrets, (secret) => send(bench, bench.hub, 'PUT', objectPath(secret), secret));
  await pLimit(16).map(made, ({ anchor }) => send(bench, bench.remote, 'PATCH', objectPath(anchor), UNUSED_TODAY));
  const started = Date.now();
  const links = collectionPath({ apiVersion: LINK_API, kind: 'Link', metadata: { name: '', namespace } });
  const running = bench.scratch.startCli(['controller', '-n', namespace, '--kubeconfig', kubeconfig], {
    timeoutMs: 600_000,
  });
  const logged = (message: string): string[] =>
    running
      .output()
      .stderr.split('\n')
      .filter((line) => line.includes(`"msg":"${message}"`));
  try {
    await until(() => logged('renewed').length >= secrets.length, { timeoutMs: 300_000, intervalMs: 500 });
    const seconds = (Date.parse(JSON.parse(logged('renewed').at(-1) ?? '').time) - started) / 1000;
    const isReported = ({ metadata, status }: Stored): boolean =>
      metadata.name.startsWith('dead-') || Date.parse(status?.expiresAt ?? '') >= started + 86_400_000 - 1000;
    await until(async () => (await send(bench, bench.hub, 'GET', links)).items?.every(isReported), {
      timeoutMs: 300_000,
      intervalMs: 2000,
    });
    const checkedSeconds = (Date.now() - started) / 1000;
    const wipe = async (secret: Manifest): Promise<number> => {
      const wipedAt = Date.now();
      await send(bench, bench.hub, 'PATCH', objectPath(secret), { data: null });
      await until(async () => (await send(bench, bench.hub, 'GET', objectPath(secret))).data, {
        intervalMs: 100,
        timeoutMs: 300_000,
      });
      return (Date.now() - wipedAt) / 1000;
    };
    const waits = await Promise.all(secrets.filter((_, index) => index % (secrets.length / WIPES) === 0).map(wipe));
    const failure = logged('link stopped').find((line) => !line.includes('"link":"dead-'));
    if (failure) throw new Error(`A live link stopped: ${failure}`);
    return {
      seconds,
      checkedSeconds,
      wipeSeconds: Math.max(...waits),
      megabytes: await peakMegabytes(running.child.pid ?? 0),
    };
  } finally {
    await running.stop('SIGTERM');
  }
}

export const measure: Suite = () =>
  withTeardown(async (teardown): Promise<Figure[]> => {
    const hub = await startCluster();
    teardown.defer(() => hub.stop());
    const remote = await startCluster({
      controllerManager: {
        controllers:
          'clusterrole-aggregation-controller,root-ca-certificate-publisher-controller,serviceaccount-controller,serviceaccount-token-controller',
      },
    });
    teardown.defer(() => remote.stop());
    const scratch = await createScratch();
    teardown.defer(() => scratch.remove());
    const listeners = await Promise.all(Array.from({ length: DEAD }, startSilentListener));
    for (const listener of listeners) teardown.defer(() => listener.close());
    const bench = { hub, remote, scratch, agent: new Agent({ keepAlive: true }) };
    teardown.defer(() => bench.agent.destroy());
    const live = (count: number): string[] => Array.from({ length: count }, () => remote.server);

    const hundred = await renew(
      bench,
      'few',
      await deploy(bench, 'few'),
      await createLinks(bench, 'few', 'live', live(100)),
    );
    const kubeconfig = await deploy(bench, 'many');
    const many = await createLinks(bench, 'many', 'live', live(1000));
    // By their names the dead come first, where they do the most harm.
    const dead = (
      await createLinks(
        bench,
        'many',
        'dead',
        listeners.map(({ url }) => url),
      )
    ).flatMap(({ link }) => link);
    const runs: { hasDead: boolean; run: Run }[] = [];
    for (const hasDead of WITH_DEAD) {
      if (hasDead !== (runs.at(-1)?.hasDead ?? true)) {
        await pLimit(16).map(dead, (object) =>
          hasDead
            ? send(bench, hub, 'POST', collectionPath(object), object)
            : send(bench, hub, 'DELETE', objectPath(object)),
        );
      }
      runs.push({ hasDead, run: await renew(bench, 'many', kubeconfig, many) });
    }
    await teardown.run();

    const valuesOf = (field: keyof Run, withDead: boolean): number[] =>
      runs.filter(({ hasDead }) => hasDead === withDead).map(({ run }) => run[field]);
    const mean = (values: number[]): number => values.reduce((sum, value) => sum + value) / values.length;
    const worst = (field: keyof Run): number => Math.max(...runs.map(({ run }) => run[field]));
    const against = (one: number[], other: number[]): Pick<Figure, 'value' | 'detail'> => ({
      value: mean(one) / mean(other),
      detail: `${one.join(' and ')} s against ${other.join(' and ')} s`,
    });
    const [alone, troubled] = [valuesOf('seconds', false), valuesOf('seconds', true)];
    const detail = 'both API servers share this machine; each link has its own renewer, worker and connection';
    return [
      { name: 'renewing 1,000 due links', value: mean(alone), unit: 's', atMost: 30, detail },
      { name: 'until each is also checked', value: mean(valuesOf('checkedSeconds', false)), unit: 's' },
      { name: 'peak memory', value: worst('megabytes'), unit: 'MB', atMost: 250 },
      { name: 'time for 1,000 against 100', ...against(alone, [hundred.seconds]), atMost: 12 },
      { name: `time with ${DEAD} dead remotes against none`, ...against(troubled, alone), atMost: 1.2 },
      { name: 'a wiped token among 1,000 is back after', value: worst('wipeSeconds'), unit: 's', atMost: 15 },
    ];
  });

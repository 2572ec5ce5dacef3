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
} from '../../lab/index.js';
import { withTeardown } from '../../lab/teardown.js';
import { openSession } from '../../src/client/open.js';
import { Secret } from '../../src/core/secret.js';
import { collectionPath } from '../../src/kube/objects.js';
import type { Manifest } from '../../src/kube/manifests.js';
import { addLink } from '../../src/link/admin/add.js';
import { draftOf } from '../../src/link/admin/draft.js';
import { planControllerRights, planLocalNamespaces, planRecord, planTarget } from '../../src/link/admin/plan-local.js';
import { formatLink, type Link } from '../../src/link/record.js';
import { HOUR } from '../../src/link/schedule.js';
import { loadPublished, renderTarget } from '../../src/link/target.js';
import { type BoundToken, parseBoundToken } from '../../src/link/token.js';
import { type Figure, peakMegabytes, type Suite } from '../measure.js';

const LINKS_IN_A_NAMESPACE = 20;
const DEAD = 50;

interface Bench {
  readonly hub: Cluster;
  readonly scratch: Scratch;
  /** A real link. The others are copies with a record, a Secret, a Role and a connection of their own. */
  readonly model: Link;
  readonly dueToken: BoundToken;
}

async function createLinks(
  { hub, model, dueToken }: Bench,
  namespace: string,
  servers: readonly string[],
): Promise<void> {
  const agent = new Agent({ keepAlive: true });
  const gate = pLimit(16);
  const create = async (object: Manifest): Promise<void> => {
    const request = { method: 'POST', body: object, token: hub.staticTokens.admin, ca: hub.ca.cert, agent };
    const answer = await sendRequest(hub.server + collectionPath(object), request);
    if (answer.status !== 409) await bodyOf(Promise.resolve(answer));
  };
  const createLink = async (server: string, index: number): Promise<void> => {
    const name = `link-${String(index).padStart(4, '0')}`;
    const home = `${namespace}-${Math.floor(index / LINKS_IN_A_NAMESPACE)}`;
    const target = { consumer: 'kubeconfig', namespace: home, name, seconds: 86_400 } as const;
    const link = { ...model, namespace, name, server, targets: [target] };
    const draft = draftOf(link);
    const objects = [
      ...planLocalNamespaces(draft).slice(1),
      planRecord(draft, { data: formatLink(link) }),
      ...planControllerRights(draft),
      planTarget(draft, target, renderTarget(link, target, dueToken, dueToken.issuedAt)),
    ];
    for (const object of objects) await create(object);
  };
  await Promise.all(servers.map((server, index) => gate(() => createLink(server, index)))).finally(() =>
    agent.destroy(),
  );
}

/** From the start of `controller --once` to its last renewal, with only the rights that it would be deployed with. */
async function renew(
  bench: Bench,
  live: number,
  dead: readonly string[],
): Promise<{ seconds: number; megabytes: number }> {
  const { hub, scratch, model } = bench;
  const namespace = `links-${live}-${dead.length}`;
  const manifests = await stdoutOf(scratch.cli(['controller', 'manifests', '-n', namespace]));
  await hub.apply(parseAllDocuments(manifests).map((document) => document.toJS()));
  // The dead come first, where they would do the most harm.
  await createLinks(bench, namespace, [...dead, ...Array.from({ length: live }, () => model.server)]);
  const token = await hub.mintServiceAccountToken('kubecred-controller', { namespace });
  const args = [
    'controller',
    '--once',
    '-n',
    namespace,
    '--kubeconfig',
    await hub.writeKubeconfig({ user: { token } }),
  ];

  const started = Date.now();
  const running = scratch.startCli(args, { timeoutMs: 600_000 });
  let megabytes = 0;
  const sample = (): void =>
    void peakMegabytes(running.child.pid ?? 0).then(
      (peak) => (megabytes = peak || megabytes),
      () => {},
    );
  const sampling = setInterval(sample, 50);
  const { stderr } = await running.result.finally(() => clearInterval(sampling));
  const lines: { msg: string; time: string }[] = stderr
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  const renewed = lines.filter(({ msg }) => msg === 'renewed');
  const stopped = lines.filter(({ msg }) => msg === 'link stopped');
  if (renewed.length !== live || stopped.length !== dead.length) {
    throw new Error(
      `${renewed.length} of ${live} were renewed, and ${stopped.length} stopped: ${JSON.stringify(stopped.at(-1))}`,
    );
  }
  return { seconds: (Date.parse(renewed.at(-1)?.time ?? '') - started) / 1000, megabytes };
}

async function prepare(hub: Cluster, remote: Cluster, scratch: Scratch): Promise<Bench> {
  const open = async ({ kubeconfig }: Cluster): ReturnType<typeof openSession> =>
    openSession({ kubeconfig, host: { env: {} } });
  const admins = { controlPlane: { session: await open(hub) }, remote: { session: await open(remote) } };
  try {
    const { link } = await addLink(admins, {
      namespace: 'model',
      name: 'model',
      consumers: ['token'],
      consumerNamespace: 'apps',
    });
    const [published] = await Promise.all(
      link.targets.map((target) => loadPublished(admins.controlPlane, link, target)),
    );
    const dueToken = parseBoundToken(
      new Secret(remote.shiftToken(published?.token?.secret.reveal() ?? '', (-13 * HOUR) / 1000)),
    );
    if (!dueToken) throw new Error('The model link has no token');
    return { hub, scratch, model: link, dueToken };
  } finally {
    await Promise.all([admins.controlPlane.session.close(), admins.remote.session.close()]);
  }
}

export const measure: Suite = () =>
  withTeardown(async (teardown): Promise<Figure[]> => {
    const hub = await startCluster();
    teardown.defer(() => hub.stop());
    const remote = await startCluster({ controllerManager: true });
    teardown.defer(() => remote.stop());
    const scratch = await createScratch();
    teardown.defer(() => scratch.remove());
    const listeners = await Promise.all(Array.from({ length: DEAD }, startSilentListener));
    for (const listener of listeners) teardown.defer(() => listener.close());
    const dead = listeners.map(({ url }) => url);

    const bench = await prepare(hub, remote, scratch);
    const hundred = await renew(bench, 100, []);
    const thousand = await renew(bench, 1000, []);
    const troubled = await renew(bench, 1000, dead);
    await teardown.run();
    const against = (one: typeof hundred, other: typeof hundred): Pick<Figure, 'value' | 'detail'> => ({
      value: one.seconds / other.seconds,
      detail: `${one.seconds} s against ${other.seconds} s`,
    });
    const detail = 'both API servers share this machine; the links share one remote account, and no connection';
    return [
      {
        name: `renewing 1,000 due links beside ${DEAD} dead remotes`,
        value: troubled.seconds,
        unit: 's',
        atMost: 60,
        detail,
      },
      { name: 'peak memory', value: Math.max(thousand.megabytes, troubled.megabytes), unit: 'MB', atMost: 250 },
      { name: 'time for 1,000 against 100', ...against(thousand, hundred), atMost: 12 },
      { name: `time with ${DEAD} dead remotes against none`, ...against(troubled, thousand), atMost: 1.2 },
    ];
  });

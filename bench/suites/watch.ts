// A real API server sends changes far more slowly than either client reads them, so a fake one replays them.
import { createScratch, kubeconfigText, startFakeServer, stdoutOf } from '../../lab/index.js';
import { withTeardown } from '../../lab/teardown.js';
import { installBesideClientNode2 } from '../client-node-2.js';
import { type Figure, formatMs, median, OWN_PEAK_KIB } from '../measure.js';

const OBJECTS = 20_000;
const ROUNDS = 7;

// Both sides import both packages, so that neither the time nor the memory of an import counts against one.
const WATCHER = `
import { CoreV1Api, KubeConfig, makeInformer } from '@kubernetes/client-node';
import { connect } from 'kubecred';
const kube = await connect();
const config = new KubeConfig();
config.loadFromDefault();
const path = '/api/v1/configmaps';
const started = performance.now();
let events = 0;
function count() {
  if (++events < ${2 * OBJECTS}) return;
  console.log(JSON.stringify({ ms: performance.now() - started, megabytes: ${OWN_PEAK_KIB} * 1024 / 1e6 }));
  process.exit();
}
if (process.argv[2] === 'ours') {
  for await (const event of kube.watch(path)) count();
} else {
  const api = config.makeApiClient(CoreV1Api);
  const informer = makeInformer(config, path, () => api.listConfigMapForAllNamespaces());
  informer.on('add', count);
  informer.on('update', count);
  await informer.start();
}`;

interface Sample {
  readonly ms: number;
  readonly megabytes: number;
}

/** About 1 kB of JSON. */
function formatConfigMap(index: number, round: number): string {
  const metadata = {
    name: `map-${index}`,
    namespace: `team-${index % 100}`,
    uid: String(index).padStart(36, '0'),
    resourceVersion: String(round * OBJECTS + index + 1),
    creationTimestamp: '2026-01-01T00:00:00Z',
    labels: { app: `app-${index}`, tier: 'web' },
  };
  return JSON.stringify({ apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { text: String(round).repeat(750) } });
}

function formatPage(items: readonly string[], query: URLSearchParams): string {
  const start = Number(query.get('continue'));
  const end = start + (Number(query.get('limit')) || OBJECTS);
  const metadata = JSON.stringify({ resourceVersion: String(OBJECTS), continue: end < OBJECTS ? String(end) : '' });
  return `{"apiVersion":"v1","kind":"ConfigMapList","metadata":${metadata},"items":[${items.slice(start, end).join()}]}`;
}

export function measure(): Promise<Figure[]> {
  return withTeardown(async (teardown) => {
    const scratch = await createScratch();
    teardown.defer(() => scratch.remove());
    const node = await installBesideClientNode2(scratch);
    const items = Array.from({ length: OBJECTS }, (_, index) => formatConfigMap(index, 0));
    const lines = items.map((_, index) => `{"type":"MODIFIED","object":${formatConfigMap(index, 1)}}\n`);
    const changes = Buffer.from(lines.join(''));
    const server = await startFakeServer((request, response) => {
      const query = new URL(request.url ?? '', 'https://server').searchParams;
      response.writeHead(200, { 'content-type': 'application/json' });
      if (query.has('watch')) response.write(changes);
      else response.end(formatPage(items, query));
    });
    teardown.defer(() => server.close());
    const kubeconfig = kubeconfigText({ cluster: server.cluster, user: { token: 'any' } });
    const env = { KUBECONFIG: await scratch.write('config', kubeconfig) };
    const script = await scratch.write('watcher.mjs', WATCHER);
    const samples = { ours: [] as Sample[], theirs: [] as Sample[] };
    for (let round = 0; round < ROUNDS; round++) {
      for (const side of ['ours', 'theirs'] as const) {
        samples[side].push(JSON.parse(await stdoutOf(scratch.run(node, [script, side], { env, timeoutMs: 300_000 }))));
      }
    }
    await teardown.run();
    const medians = (key: keyof Sample): number[] =>
      Object.values(samples).map((side) => median(side.map((sample) => sample[key])));
    const [ourMs = NaN, theirMs = NaN] = medians('ms');
    const [ourPeak = NaN, theirPeak = NaN] = medians('megabytes');
    return [
      {
        name: `${OBJECTS} objects and as many changes, time of watch against the informer of client-node 2`,
        value: ourMs / theirMs,
        atMost: 1,
        detail: `${formatMs(ourMs)} and ${formatMs(theirMs)}`,
      },
      {
        name: 'the same, peak memory of the process',
        value: ourPeak / theirPeak,
        atMost: 1,
        detail: `${ourPeak.toFixed(0)} MB and ${theirPeak.toFixed(0)} MB`,
      },
    ];
  });
}

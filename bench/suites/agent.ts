import { once } from 'node:events';
import { readdir, readFile } from 'node:fs/promises';
import type { IncomingMessage } from 'node:http';
import * as https from 'node:https';
import { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'node:tls';
import { parse } from 'yaml';
import {
  type Cluster,
  createExecPlugin,
  createScratch,
  fetchTool,
  type KubeconfigParts,
  kubeconfigText,
  type Scratch,
  startCluster,
  startFakeServer,
  startRelay,
  stdoutOf,
  until,
} from '../../lab/index.js';
import { type Teardown, withTeardown } from '../../lab/teardown.js';
import { type Figure, formatMs, interleave, peakMegabytes, type Suite, timed } from '../measure.js';

const ROUNDS = 30;
const ROUND_TRIP_MS = 50;
const WATCHES = 500;
const MIB = 1024 * 1024;
const MEMORY_LIMIT_MB = 150;

const AWS_ENV = {
  AWS_ACCESS_KEY_ID: 'AKIAMADEUPMADEUPMADE',
  AWS_SECRET_ACCESS_KEY: 'made-up',
  AWS_EC2_METADATA_DISABLED: 'true',
};

interface Agent {
  readonly scratch: Scratch;
  readonly pid: number;
  /** The kubeconfig that the agent follows, and the one that it writes. */
  readonly source: string;
  readonly derived: string;
}

async function startAgent(teardown: Teardown, ...contexts: readonly KubeconfigParts[]): Promise<Agent> {
  const scratch = await createScratch();
  teardown.defer(() => scratch.remove());
  const source = await scratch.write('home/.kube/config', kubeconfigText(...contexts));
  teardown.defer(() => scratch.cli(['agent', 'stop']));
  await stdoutOf(scratch.cli(['agent', 'start']));
  const { pid, kubeconfigs } = JSON.parse(await stdoutOf(scratch.cli(['agent', 'status', '-o', 'json'])));
  return { scratch, pid, source, derived: kubeconfigs[0] };
}

/**
 * The real `aws eks get-token`, which signs offline. No EKS is here to check its token, so sed swaps it for one that the
 * lab accepts. The shell and sed add a few milliseconds to the plugin. Its keys are in kubectl's environment only.
 */
async function awsUser(cluster: Cluster): Promise<KubeconfigParts['user']> {
  const aws = await fetchTool('aws');
  const script =
    '"$0" --region us-east-1 eks get-token --cluster-name lab --output json | sed "s/k8s-aws-v1[^\\"]*/$LAB/"';
  const env = [{ name: 'LAB', value: cluster.staticTokens.admin }];
  return {
    exec: { apiVersion: 'client.authentication.k8s.io/v1beta1', command: 'sh', args: ['-c', script, aws], env },
  };
}

async function measureKubectl(cluster: Cluster, teardown: Teardown): Promise<Figure[]> {
  const relay = await startRelay(cluster.server, { roundTripMs: ROUND_TRIP_MS });
  teardown.defer(() => relay.close());
  const [near, far] = [cluster.cluster, { ...cluster.cluster, server: relay.url }];
  const [aws, token] = [await awsUser(cluster), { token: cluster.staticTokens.admin }];
  const { scratch, source, derived } = await startAgent(
    teardown,
    { name: 'aws', cluster: near, user: aws },
    { name: 'static', cluster: near, user: token },
    { name: 'far-aws', cluster: far, user: aws },
    { name: 'far-static', cluster: far, user: token },
  );
  const get = (file: string, context: string) => () =>
    stdoutOf(
      scratch.run(cluster.kubectlPath, ['--kubeconfig', file, '--context', context, 'get', 'ns'], { env: AWS_ENV }),
    );
  const ms = await interleave(ROUNDS, {
    plugin: get(source, 'aws'),
    token: get(source, 'static'),
    agent: get(derived, 'aws'),
    farToken: get(source, 'far-static'),
    farAgent: get(derived, 'far-aws'),
    run: () => stdoutOf(scratch.cli(['run', '--context', 'static', '--', 'sh', '-c', ':'])),
    node: () => stdoutOf(scratch.run('node', ['-e', ''])),
  });
  const ratio = (name: string, first: number, second: number): Figure => ({
    name,
    value: first / second,
    detail: `${formatMs(first)} against ${formatMs(second)}, medians of ${ROUNDS}`,
  });
  return [
    { ...ratio('kubectl get ns, time with aws over time through the agent', ms.plugin, ms.agent), atLeast: 5 },
    { ...ratio('time through the agent over a static token, on loopback', ms.agent, ms.token), atMost: 1.2 },
    { ...ratio(`the same with a ${ROUND_TRIP_MS} ms round trip`, ms.farAgent, ms.farToken), atMost: 0.7 },
    ratio('kubecred run of an empty command, over an empty Node script', ms.run, ms.node),
  ];
}

async function measureStampede(cluster: Cluster, teardown: Teardown): Promise<Figure[]> {
  const scratch = await createScratch();
  teardown.defer(() => scratch.remove());
  const plugin = await createExecPlugin(scratch, () => cluster.tokens.mint());
  teardown.defer(() => plugin.close());
  const { derived } = await startAgent(teardown, { cluster: cluster.cluster, user: plugin.user });
  const get = (): Promise<string> => stdoutOf(scratch.run(cluster.kubectlPath, ['--kubeconfig', derived, 'get', 'ns']));
  await Promise.all(Array.from({ length: 50 }, get));
  return [
    {
      name: '50 kubectl processes at once, with no discovery cache',
      value: plugin.runs(),
      unit: 'plugin run',
      atMost: 1,
    },
  ];
}

async function openerFor({ derived }: Agent, name: string): Promise<(path: string) => Promise<IncomingMessage>> {
  type Entries = { name: string; cluster: Record<string, string>; user: Record<string, string> }[];
  const config: Record<string, Entries> = parse(await readFile(derived, 'utf8'));
  const entry = (kind: string): Entries[number] | undefined => config[kind]?.find((item) => item.name.endsWith(name));
  const { server, 'certificate-authority-data': ca = '' } = entry('clusters')?.cluster ?? {};
  const options = { ca: atob(ca), headers: { authorization: `Bearer ${entry('users')?.user.token}` }, agent: false };
  return async (path) => {
    const [response] = (await once(https.get(`${server}${path}`, options), 'response')) as [IncomingMessage];
    if (response.statusCode !== 200) throw new Error(`${path} answered ${response.statusCode}`);
    return response;
  };
}

async function readSlowly(response: IncomingMessage): Promise<number> {
  let size = 0;
  let pauseAt = 0;
  for await (const chunk of response) {
    size += chunk.length;
    if (size < pauseAt) continue;
    // The first pause is long enough for a proxy without back-pressure to swallow hundreds of megabytes.
    await sleep(pauseAt === 0 ? 3000 : 50);
    pauseAt += 8 * MIB;
  }
  return size;
}

/** One agent holds the watches, and then streams beside them, so the second peak includes the first. */
async function measureMemory(cluster: Cluster, teardown: Teardown): Promise<Figure[]> {
  const chunks = (): Readable => Readable.from(Array<Buffer>(1024).fill(Buffer.alloc(MIB)), { highWaterMark: 1 });
  const firehose = await startFakeServer((_request, response) => chunks().pipe(response));
  teardown.defer(() => firehose.close());
  const user = { token: cluster.staticTokens.admin };
  const agent = await startAgent(
    teardown,
    { name: 'real', cluster: cluster.cluster, user },
    { name: 'hose', cluster: firehose.cluster },
  );
  const descriptors = async (): Promise<number> => (await readdir(`/proc/${agent.pid}/fd`)).length;
  const [open, openHose] = [await openerFor(agent, 'real'), await openerFor(agent, 'hose')];
  const [atRest, idle] = [await descriptors(), await peakMegabytes(agent.pid)];

  const watches: IncomingMessage[] = [];
  const path = '/api/v1/namespaces/default/configmaps';
  while (watches.length < WATCHES) {
    watches.push(...(await Promise.all(Array.from({ length: 50 }, () => open(`${path}?watch=1&labelSelector=bench`)))));
  }
  const events = Promise.all(watches.map((watch) => once(watch, 'data')));
  await cluster.request('POST', path, { metadata: { name: 'event', labels: { bench: 'yes' } } });
  await events;
  const [watching, held] = [await peakMegabytes(agent.pid), await descriptors()];
  if ((await readSlowly(await openHose('/'))) !== 1024 * MIB) throw new Error('The stream was cut short');
  const streaming = await peakMegabytes(agent.pid);

  for (const watch of watches) watch.destroy();
  // An idle connection is kept for a while on purpose. This one can be dropped at once.
  firehose.dropConnections();
  // The watches' HTTP/2 connections to the API server close once they have been idle for long enough.
  await until(async () => (await descriptors()) <= atRest, { timeoutMs: 100_000 }).catch(() => {});
  const memory = { unit: 'MB', atMost: MEMORY_LIMIT_MB };
  return [
    {
      name: `peak memory with ${WATCHES} watches`,
      value: watching,
      ...memory,
      detail: `${idle.toFixed(0)} MB when idle`,
    },
    { name: 'peak memory, streaming 1 GiB to a slow reader beside them', value: streaming, ...memory },
    {
      name: 'left open afterwards',
      value: (await descriptors()) - atRest,
      unit: 'sockets',
      atMost: 0,
      detail: `of ${held - atRest}`,
    },
  ];
}

/** Each sends almost all of the largest head that the gateway takes, and no secret. */
async function measureStrangers(cluster: Cluster, teardown: Teardown): Promise<Figure[]> {
  const agent = await startAgent(teardown, { cluster: cluster.cluster });
  const { server, 'certificate-authority-data': ca } = parse(await readFile(agent.derived, 'utf8')).clusters[0].cluster;
  const head = Buffer.from(`GET / HTTP/1.1\r\nX: ${'x'.repeat(1_000_000)}`);
  const hold = (): Promise<number> =>
    timed(() => {
      const socket = connect({ host: '127.0.0.1', port: Number(new URL(server).port), ca: atob(ca) });
      socket
        .on('error', () => {})
        .resume()
        .write(head);
      return new Promise((resolve) => socket.on('close', resolve));
    });
  const longest = Math.max(...(await Promise.all(Array.from({ length: 400 }, hold))));
  return [
    {
      name: 'peak memory with 400 unfinished heads of 1 MB',
      value: await peakMegabytes(agent.pid),
      unit: 'MB',
      atMost: MEMORY_LIMIT_MB,
    },
    { name: 'the last of them is closed after', value: longest / 1000, unit: 's', atMost: 20 },
  ];
}

async function measureContexts(cluster: Cluster, teardown: Teardown): Promise<Figure[]> {
  const user = await awsUser(cluster);
  const measureCount = async (count: number): Promise<Record<'start' | 'edit' | 'read', number>> => {
    const contexts = Array.from({ length: count }, (_, index) => ({
      name: `c${index}`,
      cluster: cluster.cluster,
      user,
    }));
    const scratch = await createScratch();
    teardown.defer(() => scratch.remove());
    teardown.defer(() => scratch.cli(['agent', 'stop']));
    const text = kubeconfigText(...contexts);
    await scratch.write('home/.kube/config', text);
    const time = (...args: string[]): Promise<number> => timed(() => stdoutOf(scratch.cli(args)));
    const read = await time('complete', '--', '--context', 'none');
    const start = await time('agent', 'start');
    await scratch.write('home/.kube/config', text.replace('name: c1\n', 'name: edited\n'));
    const edit = await time('agent', 'env');
    await time('agent', 'stop');
    return { start, edit, read };
  };
  const [few, many] = [await measureCount(500), await measureCount(5000)];
  return (['start', 'edit'] as const).map((step) => ({
    name: `${step} with 5,000 contexts, over 500`,
    value: many[step] / few[step],
    atMost: 10,
    detail: `${formatMs(many[step])} against ${formatMs(few[step])}; reading the file takes ${formatMs(many.read)} against ${formatMs(few.read)}`,
  }));
}

export const measure: Suite = () =>
  withTeardown(async (teardown) => {
    const cluster = await startCluster();
    teardown.defer(() => cluster.stop());
    const figures: Figure[] = [];
    for (const part of [measureKubectl, measureStampede, measureMemory, measureStrangers, measureContexts])
      figures.push(...(await part(cluster, teardown)));
    await teardown.run();
    return figures;
  });

import { beforeAll, beforeEach, expect, it } from 'vitest';
import { parse, parseAllDocuments, stringify } from 'yaml';
import { bodyOf, startSilentListener, stdoutOf } from '../../../lab/index.js';
import { openSession } from '../../../src/client/open.js';
import { systemClock } from '../../../src/core/host.js';
import { reconcileLink } from '../../../src/link/reconcile.js';
import { loadSource } from '../../../src/link/store.js';
import { owned } from '../../support/fixtures.js';
import { claimsOf, DAY, HOUR, JWT, logLines, type Pair, secretPath } from '../pair.js';

const SYSTEM = 'passes';
const WHERE = ['--controller-namespace', SYSTEM];

export function passCases(pair: Pair) {
  let kubeconfig: string;
  /** A pass with no rights but those of the manifests and of `link add`. */
  const pass = async (clock = systemClock) => {
    const session = await owned(openSession({ kubeconfig, host: { env: {}, clock } }));
    return pair.pass(SYSTEM, {}, { session });
  };
  const target = () => pair.secret('apps', 'near-kubeconfig');

  beforeAll(async () => {
    kubeconfig = await pair.deploy(SYSTEM);
    await pair.add(SYSTEM, 'near');
  });
  // Each test starts from a Secret that holds only what the controller writes.
  beforeEach(async () => {
    const metadata = { name: 'near-kubeconfig', annotations: { 'kubecred/link': `${SYSTEM}/near` } };
    await bodyOf(pair.hub.request('PUT', secretPath('apps', metadata.name), { metadata }));
    await pass();
  });

  it('recovers a link whose token expired a month ago, with only the rights in its manifests', async () => {
    const [own, where] = [await pair.deploy('month'), ['--controller-namespace', 'month']];
    await pair.add('month', 'month');
    const record = await pair.secret('month', 'month');
    expect(await pair.statusOf(await pair.age('apps', 'month-kubeconfig', 31 * DAY))).toBe(401);
    const listed = JSON.parse(await stdoutOf(pair.cli(['link', 'list', ...where, '-o', 'json'])));
    expect(listed.links).toMatchObject([{ health: 'failing', code: 'link-token-unusable' }]);
    const { code, stdout, stderr } = await pair.scratch.cli(['controller', '--once', ...where, '--kubeconfig', own]);
    expect({ code, stdout }).toEqual({ code: 0, stdout: '' });
    expect(logLines(stderr)).toMatchObject([
      { level: 'info', msg: 'renewed', link: 'month', target: 'apps/month-kubeconfig', cause: 'expired' },
      { level: 'info', msg: 'pass finished', links: 1, stopped: 0 },
    ]);
    const file = await pair.scratch.write(
      'recovered.yaml',
      (await pair.secret('apps', 'month-kubeconfig')).text.kubeconfig,
    );
    expect(await pair.east.kubectl(['get', 'pods'], { kubeconfig: file })).toMatchObject({ code: 0 });
    expect(await pair.secret('month', 'month')).toEqual(record);

    const events = await bodyOf(pair.hub.request('GET', '/api/v1/namespaces/month/events'));
    expect(events.items).toMatchObject([{ reason: 'Renewed', involvedObject: { kind: 'Link', name: 'month' } }]);
    const reported = await stdoutOf(pair.cli(['link', 'list', ...where, '--reported', '-o', 'json']));
    expect(JSON.parse(reported).links).toMatchObject([{ name: 'month', health: 'healthy' }]);
    expect(stderr + reported + JSON.stringify(events)).not.toMatch(JWT);
  });

  it('says so when the port for its metrics is taken', async () => {
    const { address } = await owned(startSilentListener());
    const result = await pair.scratch.cli(['controller', ...WHERE, '--listen', address, '--kubeconfig', kubeconfig]);
    expect(result).toMatchObject({ code: 1, stderr: expect.stringContaining('listen-failed') });
  });

  it('has no right to any other Secret, nor to change an anchor link', async () => {
    const { token } = parse(await stdoutOf(pair.hub.kubectl(['config', 'view', '--raw'], { kubeconfig }))).users[0]
      .user;
    const { text: _text, token: _token, ...record } = await pair.secret(SYSTEM, 'near');
    const attempts = [
      ['GET', secretPath('apps')],
      ['GET', secretPath('apps', 'other')],
      ['POST', secretPath('apps'), { metadata: { name: 'near-kubeconfig' } }],
      ['DELETE', secretPath('apps', 'near-kubeconfig')],
      ['PUT', secretPath(SYSTEM, 'near'), record],
    ];
    for (const [method, path, body] of attempts)
      expect((await pair.hub.request(method, path, body, { token })).status).toBe(403);
  });

  it('prints a two-replica Deployment whose pods pass the restricted Pod Security level', async () => {
    const printed = await stdoutOf(pair.cli(['controller', 'manifests', ...WHERE]));
    const { spec } = parseAllDocuments(printed).at(-1).toJS();
    const create = async (pod: object) =>
      (
        await pair.hub.request('POST', `/api/v1/namespaces/${SYSTEM}/pods?dryRun=All`, {
          metadata: { name: 'a' },
          spec: pod,
        })
      ).status;
    expect([spec.replicas, await create(spec.template.spec)]).toEqual([2, 201]);
    expect(await create({ ...spec.template.spec, securityContext: {} })).toBe(403);
  });

  it('leaves a token alone before half of its life, and renews it after', async () => {
    await pair.age('apps', 'near-kubeconfig', 10 * HOUR);
    const fresh = await target();
    await pass();
    expect(await target()).toEqual(fresh);
    const due = await pair.age('apps', 'near-kubeconfig', 2 * HOUR + 1);
    await pass();
    expect(claimsOf((await target()).token).exp).toBeGreaterThan(claimsOf(due).exp + 11 * HOUR);
  });

  it("counts a token's life from receipt, so a clock that is days off renews once and not at every pass", async () => {
    const ahead = { ...systemClock, now: () => Date.now() + 3 * DAY * 1000 };
    const tokens = [(await target()).token];
    for (const clock of [ahead, ahead, systemClock, systemClock]) {
      expect((await pass(clock)).near.health).toBe('healthy');
      tokens.push((await target()).token);
    }
    expect(tokens.map((token) => tokens.indexOf(token))).toEqual([0, 1, 1, 3, 3]);
  });

  it.each([
    ['wiped', () => ({ data: null })],
    ['garbled', () => ({ stringData: { kubeconfig: '\0{[' } })],
    [
      'rejected',
      ({ text, token }) => ({
        stringData: { kubeconfig: text.kubeconfig.replace(token, `${token.slice(0, -8)}AAAAAAAA`) },
      }),
    ],
  ])('replaces a token that is %s', async (_what, damage) => {
    await pair.patch('apps', 'near-kubeconfig', damage(await target()));
    expect((await pass()).near.health).toBe('healthy');
    expect(await pair.statusOf((await target()).token)).toBe(200);
  });

  it('keeps the labels, annotations, owners and keys that others wrote', async () => {
    const metadata = {
      labels: { team: 'db', constructor: 'acme' },
      annotations: { 'example.com/note': 'mine' },
      finalizers: ['example.com/keep'],
      ownerReferences: [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'owner', uid: 'abc' }],
    };
    const data = { project: btoa('\xff\x00binary') };
    const { metadata: before } = await pair.patch('apps', 'near-kubeconfig', { metadata, data });
    const old = await pair.age('apps', 'near-kubeconfig', 2 * DAY);
    await pass();
    expect(await target()).toMatchObject({
      metadata: { ...metadata, uid: before.uid },
      data,
      token: expect.not.stringContaining(old),
    });
  });

  it("restores the link's own address around a fresh token, but lets another layout of the same settings be", async () => {
    const { text, token } = await target();
    await pair.patch('apps', 'near-kubeconfig', {
      stringData: { kubeconfig: text.kubeconfig.replace(pair.east.server, pair.hub.server) },
    });
    await pass();
    expect(await target()).toMatchObject({ text, token });
    const relaid = stringify(parse(text.kubeconfig), { indent: 4 });
    await pair.patch('apps', 'near-kubeconfig', { stringData: { kubeconfig: relaid } });
    await pass();
    expect((await target()).text.kubeconfig).toBe(relaid);
  });

  it('does not undo a rotation that its copy of the record knows nothing of', async () => {
    const stale = await loadSource(pair.admins.controlPlane, { namespace: SYSTEM, name: 'near' });
    await pair.rekey(SYSTEM, 'near', false);
    const rotated = await target();
    const { problem } = await reconcileLink(pair.admins.controlPlane, stale, { verify: false });
    expect([problem.code, await target()]).toEqual(['conflict', rotated]);
  });

  it('renews a rolling renewer after an hour, and names the cause once it has expired', async () => {
    const added = await pair.cli(
      'link add roll --remote-context east --for token -n apps --renewer rolling'.split(' ').concat(WHERE),
    );
    expect(added.stdout).toContain('survives an outage of up to 23h.');
    const [young, access] = [await pair.age(SYSTEM, 'roll', HOUR / 2), await pair.secret('apps', 'roll-token')];
    await pass();
    expect((await pair.secret(SYSTEM, 'roll')).token).toBe(young);
    const old = await pair.age(SYSTEM, 'roll', HOUR / 2 + 1);
    expect((await pass()).roll.health).toBe('healthy');
    expect(claimsOf((await pair.secret(SYSTEM, 'roll')).token).exp).toBeGreaterThanOrEqual(claimsOf(old).exp + HOUR);

    await pair.age(SYSTEM, 'roll', 2 * DAY);
    const { roll, near } = await pass();
    expect(roll).toMatchObject({
      health: 'failing',
      code: 'link-renewer-expired',
      reason: expect.stringMatching(/expired .*1d.* ago/),
    });
    expect([near.health, await pair.secret('apps', 'roll-token')]).toEqual(['healthy', access]);
    await stdoutOf(pair.cli('link repair roll --renewer anchor'.split(' ').concat(WHERE)));
    expect((await pass()).roll).toMatchObject({ health: 'healthy', renewer: 'anchor' });
  });

  it("renews a k8ssandra operator's links together, except for one that is nearly new", async () => {
    const ages = { due: 13, along: 8, young: 1 };
    const aged = {};
    for (const [name, hours] of Object.entries(ages)) {
      await pair.add('together', name, { consumers: ['k8ssandra'] });
      aged[name] = await pair.age('apps', `${name}-config`, hours * HOUR);
    }
    await pair.pass('together');
    const kept = Object.keys(ages).map(
      async (name) => (await pair.secret('apps', `${name}-config`)).token === aged[name],
    );
    expect(await Promise.all(kept)).toEqual([false, false, true]);
  });
}

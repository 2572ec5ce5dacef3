// Links as the earlier releases made them, in both clusters.
import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { parse } from 'yaml';
import { bodyOf, until } from '../../../lab/index.js';
import { openSession } from '../../../src/client/open.js';
import { collectionPath, objectPath } from '../../../src/kube/objects.js';
import { hasChanges } from '../../../src/link/admin/plan.js';
import { parseRecord } from '../../../src/link/record.js';
import { loadReported } from '../../../src/link/reported.js';
import { formatLinkResource } from '../../../src/link/resource/format.js';
import { encodeData } from '../../../src/link/secrets.js';
import { digestOfSpec } from '../../../src/link/spec.js';
import { applyObjects, claimsOf, DAY, linkPath, type Pair } from '../pair.js';
import { bindOwnRole } from './access.js';
import { answering } from './declared.js';

/** Creates the fixture's objects, with the UIDs, the address and the anchor of these clusters. */
async function restore(pair: Pair, file: string) {
  const text = readFileSync(new URL(`../fixtures/${file}`, import.meta.url), 'utf8');
  const { controlPlaneUid, record, controlPlane, remote } = parse(text);
  const create = (cluster, object) => bodyOf(cluster.request('POST', collectionPath(object), object));
  let json = record.stringData['link.json'];
  for (const { uid, ...object } of remote) json = json.replaceAll(uid, (await create(pair.east, object)).metadata.uid);
  const anchor = remote.find(({ type }) => type === 'kubernetes.io/service-account-token');
  const token = atob(await until(async () => (await bodyOf(pair.east.request('GET', objectPath(anchor)))).data?.token));
  const address = { server: pair.east.server, certificateAuthority: pair.east.ca.cert, clusterUid: undefined };
  const data = encodeData({ token, 'link.json': JSON.stringify({ ...JSON.parse(json), ...address }) });
  for (const object of controlPlane) await create(pair.hub, object);
  const link = parseRecord(await create(pair.hub, { ...record, stringData: undefined, data }));
  // The digest covers the address.
  for (const role of remote.filter(({ metadata }) => metadata.annotations?.['kubecred/attested-digest'])) {
    const annotations = { 'kubecred/attested-digest': digestOfSpec(link) };
    await bodyOf(pair.east.request('PATCH', objectPath(role), { metadata: { annotations } }));
  }
  const metadata = { name: 'kube-system', uid: controlPlaneUid, resourceVersion: '1' };
  const known = answering(pair.admins.controlPlane, '/api/v1/namespaces/kube-system', 200, { metadata });
  return { link, admins: { ...pair.admins, controlPlane: known } };
}

export function upgradeCases(pair: Pair) {
  it.each([
    ['first', 'objects-1.yaml'],
    ['second', 'objects-2.yaml'],
  ])('keeps renewing a link of the %s release that has no Link, until one is deleted', async (name, file) => {
    const session = await openSession({ kubeconfig: await pair.deploy(name), host: { env: {} } });
    const pass = async () => (await pair.pass(name, {}, { session }))[name];
    const { link, admins } = await restore(pair, file);
    const tokens = () => Promise.all(link.consumers.map(async (one) => (await pair.secret('apps', one.name)).token));
    const statuses = async (namespace?: string) =>
      Promise.all((await tokens()).map((token) => pair.statusOf(token, namespace)));
    await until(async () => (await pass()).health === 'healthy');
    expect(await statuses()).toEqual([200, 200]);
    expect(await loadReported(pair.admins.controlPlane, name)).toMatchObject([{ name, health: 'healthy' }]);

    await bodyOf(pair.hub.request('DELETE', linkPath(name, name)));
    const expired = await pair.age('apps', link.consumers[0].name, 2 * DAY);
    expect([(await pass()).code, (await tokens())[0]]).toEqual(['link-deleted', expired]);
    await applyObjects(pair.hub, [formatLinkResource(link)]);
    expect([(await pass()).health, ...(await statuses())]).toEqual(['healthy', 200, 200]);

    // Applying converts the record, and keeps each identity.
    await bindOwnRole(pair, name, link.consumers[0].worker.name);
    const identities = async () => (await tokens()).map((token) => claimsOf(token).sub);
    const [before, declared] = [await identities(), formatLinkResource(link)];
    const { plan, link: converted } = await pair.apply(declared, admins);
    expect([plan.questions, converted.version, await identities()]).toEqual([[], 3, before]);
    expect([(await statuses('kube-system'))[0], hasChanges((await pair.apply(declared, admins)).plan)]).toEqual([
      200,
      false,
    ]);

    // Consumers that share a worker get their own once their rights differ.
    declared.spec.consumers[1].rights = [{ clusterRole: 'view', namespaces: ['apps'] }];
    const changed = await pair.apply(declared, admins);
    expect([new Set(await identities()).size, changed.plan.questions.length > 0]).toEqual([2, link.version === 1]);
    expect([(await statuses('kube-system'))[0], (await pass()).health]).toEqual([200, 'healthy']);
    await session.close();
  });
}

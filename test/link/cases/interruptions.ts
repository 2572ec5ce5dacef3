import { expect, it } from 'vitest';
import { removeLink } from '../../../src/link/admin/remove.js';
import { claimsOf, DAY, inventory, type Pair } from '../pair.js';

const TIMEOUT_MS = 480_000;

/** Logins that die like a killed process: the nth write reaches its server, and nothing is sent or heard after it. */
export function dyingAfter(pair: Pair, writes: number) {
  let left = writes;
  const wrap = ({ session }) => ({
    session: {
      ...session,
      async request(request) {
        if (left === 0) throw new Error('killed');
        const isWrite = request.method !== 'GET' && !request.path.endsWith('reviews');
        const reply = await session.request(request);
        if (!isWrite || --left > 0) return reply;
        reply.body.resume();
        throw new Error('killed');
      },
    },
  });
  return { controlPlane: wrap(pair.admins.controlPlane), remote: wrap(pair.admins.remote), hasDied: () => left === 0 };
}

/** Kills `work` after its first write, then its second, until it gets through. Returns how often it was killed. */
export async function killAtEachWrite(pair: Pair, work, afterwards) {
  for (let writes = 1; ; writes++) {
    const admins = dyingAfter(pair, writes);
    await work(admins, writes).catch((error) => {
      if (!admins.hasDied()) throw error;
    });
    if (!admins.hasDied()) return writes - 1;
    await afterwards(writes);
  }
}

export function interruptionCases(pair: Pair) {
  async function remoteKinds(id: string) {
    return (await inventory(pair.east, `kubecred/link-id=${id}`)).map((line) => line.split(' ')[0]).join(' ');
  }
  const ONE_ANCHOR_LINK =
    'Secret Secret ServiceAccount ServiceAccount Role Role RoleBinding RoleBinding RoleBinding ValidatingAdmissionPolicy';

  /** Asks the remote's own store, since its cache of tokens would hide a revocation for 10 s. */
  async function expectWorking(namespace: string, name: string, target: string) {
    const { token } = await pair.secret('apps', target);
    const handle = claimsOf(token)['kubernetes.io'].secret;
    const { body } = await pair.east.request('GET', `/api/v1/namespaces/apps/secrets/${handle.name}`);
    expect([body.metadata.uid, await pair.statusOf(token)]).toEqual([handle.uid, 200]);
    const { renewer } = JSON.parse((await pair.secret(namespace, name)).text['link.json']);
    expect(
      (await pair.east.request('GET', `/api/v1/namespaces/${renewer.namespace}/secrets/${renewer.name}`)).status,
    ).toBe(200);
  }

  it('a kill after any write of add: a rerun finishes the link, and leaves no second anchor', {
    timeout: TIMEOUT_MS,
  }, async () => {
    const add = (n: number, by?) => pair.add(`add-${n}`, `add-${n}`, { consumers: ['k8ssandra'] }, by);
    const clientConfig = (n: number) =>
      pair.hub.request('GET', `/apis/config.k8ssandra.io/v1beta1/namespaces/apps/clientconfigs/add-${n}`);
    const kills = await killAtEachWrite(
      pair,
      (admins, n) => add(n, admins),
      async (n) => {
        if ((await clientConfig(n)).status === 200) await expectWorking(`add-${n}`, `add-${n}`, `add-${n}-config`);
        const { link } = await add(n);
        await expectWorking(`add-${n}`, `add-${n}`, `add-${n}-config`);
        expect([(await clientConfig(n)).status, await remoteKinds(link.id)]).toEqual([200, ONE_ANCHOR_LINK]);
      },
    );
    expect(kills).toBeGreaterThanOrEqual(13);
  });

  it('a kill after any write of a renewal: the renewer and each token keep working, and the next pass finishes', {
    timeout: TIMEOUT_MS,
  }, async () => {
    await pair.add('renewal', 'renewal', { consumers: ['token', 'flux'], renewer: 'rolling' });
    const secrets = [
      ['renewal', 'renewal'],
      ['apps', 'renewal-token'],
      ['apps', 'renewal-flux'],
    ];
    let due: string[];
    const kills = await killAtEachWrite(
      pair,
      async (admins) => {
        due = await Promise.all(secrets.map(([namespace, name]) => pair.age(namespace, name, 0.6 * DAY)));
        await pair.pass('renewal', {}, admins.controlPlane);
      },
      async () => {
        for (const target of ['renewal-token', 'renewal-flux']) await expectWorking('renewal', 'renewal', target);
        expect((await pair.pass('renewal')).renewal.health).toBe('healthy');
        for (const [namespace, name] of secrets) expect(due).not.toContain((await pair.secret(namespace, name)).token);
      },
    );
    expect(kills).toBeGreaterThanOrEqual(3);
  });

  it('a kill after any write of rotate: the link keeps working, and a rerun leaves one anchor, a new one', {
    timeout: TIMEOUT_MS,
  }, async () => {
    let { link } = await pair.add('rotation', 'rotation', { consumers: ['token'] });
    const kills = await killAtEachWrite(
      pair,
      (admins) => pair.rekey('rotation', 'rotation', false, admins),
      async () => {
        await expectWorking('rotation', 'rotation', 'rotation-token');
        expect((await pair.pass('rotation')).rotation.health).toBe('healthy');
        const old = link;
        ({ link } = await pair.rekey('rotation', 'rotation', false));
        await expectWorking('rotation', 'rotation', 'rotation-token');
        expect(link.token.reveal()).not.toBe(old.token.reveal());
        expect(await remoteKinds(link.id)).toBe(ONE_ANCHOR_LINK);
      },
    );
    expect(kills).toBeGreaterThanOrEqual(12);
  });

  it('a kill in an add that saved no record: remove still finds what is on the remote', async () => {
    const orphans = async () => (await inventory(pair.east)).filter((line) => line.includes('orphans'));
    await expect(pair.add('orphans', 'orphans', {}, dyingAfter(pair, 7))).rejects.toThrow('killed');
    const { controlPlane, remote } = pair.admins;
    const removal = await pair.removal('orphans', 'orphans');
    expect([removal.remote.length, (await orphans()).length]).toEqual([6, 5]);
    await removeLink(controlPlane, remote, removal);
    expect(await orphans()).toEqual([]);
  });
}

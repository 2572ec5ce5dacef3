import { expect, it } from 'vitest';
import { bodyOf, sendJson, startFakeServer, startSilentListener } from '../../../lab/index.js';
import { claimsOf, DAY, logLines, type Pair, secretPath } from '../pair.js';

const SAID = 'words-of-the-remote';

function withClaims(token: string, change: object) {
  const [header, , signature] = token.split('.');
  return [header, Buffer.from(JSON.stringify({ ...claimsOf(token), ...change })).toString('base64url'), signature].join(
    '.',
  );
}

const granting = (token: string) => (response) =>
  sendJson(response, 201, { status: { token, expirationTimestamp: '2100-01-01T00:00:00Z' } });

export function troubleCases(pair: Pair) {
  it('stops only the link whose remote lies, and never overwrites its working token', async ({ onTestFinished }) => {
    await pair.add('lies', 'liar');
    await pair.add('lies', 'honest');
    const real = (await pair.secret('apps', 'liar-kubeconfig')).token;
    const { iat, 'kubernetes.io': bound } = claimsOf(real);
    const paths: string[] = [];
    let answer;
    let identity;
    const fake = await startFakeServer((request, response) => {
      paths.push(request.url);
      if (request.url.endsWith('/token')) answer(response);
      else sendJson(response, 201, { status: { userInfo: { username: SAID, uid: identity } } });
    });
    onTestFinished(() => fake.close());
    await pair.editRecord('lies', 'liar', { server: fake.url, certificateAuthority: fake.authority.cert });
    await pair.age('apps', 'liar-kubeconfig', 0.6 * DAY);
    const working = await pair.secret('apps', 'liar-kubeconfig');

    const untrustworthy = 'link-remote-untrustworthy';
    const lies = [
      ['no token', untrustworthy, granting(SAID)],
      ['YAML in a token', untrustworthy, granting(`${real}\nexec: {}`)],
      ["another account's", untrustworthy, granting((await pair.secret('apps', 'honest-kubeconfig')).token)],
      ['unbound', untrustworthy, granting(withClaims(real, { 'kubernetes.io': { ...bound, secret: undefined } }))],
      ['a second long', untrustworthy, granting(withClaims(real, { exp: iat + 1 }))],
      ['expired', untrustworthy, granting(pair.east.shiftToken(real, -2 * DAY))],
      ['not accepted', untrustworthy, granting(real), 'someone-else'],
      ['a page', untrustworthy, (response) => response.end(`<html>${SAID}`)],
      ['endless', untrustworthy, (response) => response.write(Buffer.alloc(4_000_000, ' '))],
      ['a redirect', 'link-remote-error', (response) => response.writeHead(307, { location: '/moved' }).end()],
      ['a 500', 'link-remote-error', (response) => sendJson(response, 500, { kind: 'Status', message: SAID })],
      ["a proxy's 404", 'link-remote-error', (response) => response.writeHead(404).end(SAID)],
      ["a proxy's 403", 'link-remote-error', (response) => response.writeHead(403).end(SAID)],
      ['a hang-up', 'connection-lost', (response) => response.destroy()],
    ];
    for (const [what, code, respond, uid = bound.serviceaccount.uid] of lies) {
      [answer, identity] = [respond, uid];
      const logged: object[] = [];
      const reports = await pair.pass('lies', { log: (...line) => logged.push(line) });
      expect([what, reports.liar.code, reports.honest.health]).toEqual([what, code, 'healthy']);
      expect(JSON.stringify([reports, logged])).not.toContain(SAID);
    }
    expect(await pair.secret('apps', 'liar-kubeconfig')).toEqual(working);
    expect(paths).not.toContain('/moved');
  });

  it('stops only the link that is malformed, has a stale CA, or cannot write its target, and exits with 1', async () => {
    for (const name of ['sound', 'exec', 'stale-ca', 'thief', 'deleted', 'frozen']) await pair.add('mixed', name);
    const { consumers } = JSON.parse((await pair.secret('mixed', 'thief')).text['link.json']);
    const victim = await pair.secret('apps', 'sound-kubeconfig');
    await pair.editRecord('mixed', 'exec', { exec: { command: 'touch', args: [pair.scratch.path('ran')] } });
    await pair.editRecord('mixed', 'stale-ca', { certificateAuthority: pair.hub.ca.cert });
    await pair.editRecord('mixed', 'thief', {
      consumers: [{ ...consumers[0], name: 'sound-kubeconfig' }],
    });
    await bodyOf(pair.hub.request('DELETE', secretPath('apps', 'deleted-kubeconfig')));
    await pair.age('apps', 'frozen-kubeconfig', 2 * DAY);
    await pair.patch('apps', 'frozen-kubeconfig', { immutable: true });
    const { code, stderr } = await pair.cli(['controller', '--once', '-n', 'mixed']);
    const stopped = logLines(stderr).filter(({ link }) => link);
    expect(Object.fromEntries(stopped.map((line) => [line.link, line.code]))).toEqual({
      exec: 'link-invalid',
      'stale-ca': 'tls-unknown-authority',
      thief: 'link-target-foreign',
      deleted: 'link-target-missing',
      frozen: 'object-mismatch',
    });
    expect([code, await pair.secret('apps', 'sound-kubeconfig')]).toEqual([1, victim]);
    await pair.rekey('mixed', 'stale-ca', true);
    expect((await pair.pass('mixed'))['stale-ca'].health).toBe('healthy');
  });

  it("serves a link's other consumers when it has no right to one", async () => {
    const kubeconfig = await pair.deploy('partial');
    const { link } = await pair.add('partial', 'partial');
    await pair.editRecord('partial', 'partial', {
      consumers: [{ ...link.consumers[0], name: 'ungranted' }, ...link.consumers],
    });
    await pair.age('apps', 'partial-kubeconfig', 2 * DAY);
    const { stderr } = await pair.scratch.cli(['controller', '--once', '-n', 'partial', '--kubeconfig', kubeconfig]);
    expect(stderr).toContain('"code":"link-target-forbidden"');
    expect(await pair.statusOf((await pair.secret('apps', 'partial-kubeconfig')).token)).toBe(200);
  });

  it('does not connect to a host that is not allowed', async ({ onTestFinished }) => {
    const listener = await startSilentListener();
    onTestFinished(() => listener.close());
    await pair.add('fenced', 'inside');
    await pair.add('fenced', 'outside');
    await pair.editRecord('fenced', 'outside', { server: listener.url });
    const { inside, outside } = await pair.pass('fenced', { allowedHosts: [new URL(pair.east.server).host] });
    expect([inside.health, outside.code, listener.connections()]).toEqual(['healthy', 'link-address-refused', 0]);
  });
}

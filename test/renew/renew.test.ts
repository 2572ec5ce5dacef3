import { chmodSync, readdirSync } from 'node:fs';
import { beforeAll, expect, test } from 'vitest';
import {
  CLI,
  certificateUser,
  findProgram,
  kubeconfigText,
  sendJson,
  startFakeServer,
  until,
} from '../../lab/index.js';
import { signCertificate } from '../../src/pki/create.js';
import { startAgent } from '../gateway/support.js';
import { failed, modeOf, read, succeeded } from '../issue/support.js';
import { pendingRequests } from '../issue/user.js';
import { examples, runShellExample } from '../support/examples.js';
import { owned, useCluster } from '../support/fixtures.js';
import { describeNeeding } from '../support/needs.js';
import { aged, DAY, daysLeft, IN_FILES, K3S, KUBEADM, KUBEADM_BINDING, laptop } from './support.js';

describeNeeding(['controller-manager'], 'renew', () => {
  const cluster = useCluster({ controllerManager: { 'cluster-signing-duration': '1440h' } });
  beforeAll(() => cluster.apply([KUBEADM_BINDING]));
  const admin = (left?, life?) => aged(cluster.ca, KUBEADM, left, life);

  test('an inline certificate gets a new key, the same subject and the same lifetime, and a backup', async () => {
    const pair = await admin();
    const { run, file, certificate, whoami } = await laptop(cluster, pair);
    const [text, old] = [read(file), certificate()];
    const { stderr } = succeeded(await run('renew'));
    expect([certificate().subject, daysLeft(certificate())]).toEqual([old.subject, 30]);
    expect(certificate().publicKey.equals(old.publicKey)).toBe(false);
    expect((await whoami('config')).username).toBe('kubernetes-admin');
    const withoutPair = (config) => config.replace(/(client-\w+-data:).*/g, '$1');
    expect(withoutPair(read(file))).toBe(withoutPair(text));
    const [, backup] = /backup in (.*)/.exec(stderr);
    expect([read(backup), modeOf(backup), await pendingRequests(cluster)]).toEqual([text, 0o600, []]);
  });

  test.each([
    ['two files', () => IN_FILES],
    ['one file', () => ({ 'client-certificate': 'pki/me.pem', 'client-key': './pki/me.pem' })],
    [
      'a file and the kubeconfig',
      (pair) => ({ 'client-certificate': 'pki/me.crt', 'client-key-data': btoa(pair.key.reveal()) }),
    ],
  ])('a pair in %s stays there', async (_, userOf) => {
    const pair = await admin();
    const { run, file, certificate, may, scratch } = await laptop(cluster, pair, userOf(pair));
    chmodSync(file, 0o640);
    const withoutKey = () => read(file).replace(/key-data:.*/, '');
    const text = withoutKey();
    succeeded(await run('renew lab'));
    expect([withoutKey(), modeOf(file), daysLeft(certificate())]).toEqual([text, 0o640, 30]);
    expect([await may('config', 'get secrets'), readdirSync(scratch.path('pki')).length]).toEqual([true, 3]);
  });

  test('system:masters becomes a binding after a yes, once, and issue revoke can end that', async () => {
    const { run, file, whoami, may, cli, certificate } = await laptop(cluster, await aged(cluster.ca, K3S));
    const text = read(file);
    expect(failed(await run('renew'), 'usage')).toMatch(/cluster-admin.*--yes/s);
    expect(read(file)).toBe(text);
    succeeded(await run('renew --yes'));
    const { subject } = certificate();
    succeeded(await run('renew'));
    const { username, groups } = await whoami('config');
    expect([username, groups.includes('system:masters'), certificate().subject]).toEqual([
      'system:admin',
      false,
      subject,
    ]);
    expect(await may('config', 'get secrets -A')).toBe(true);
    expect(succeeded(await cli('issue list')).stdout).toMatch(/system:admin +active .* cluster-admin cluster-wide/);
    succeeded(await cli('issue revoke user/system:admin'));
    await until(async () => !(await may('config', 'get secrets -A')));
  });

  test('--all --within renews what is due, each login once, goes on after a failure, and then rests', async () => {
    const { run, file, scratch, certificate } = await laptop(cluster, await admin(3 * DAY, 50 * DAY));
    const users = {
      expired: certificateUser(await admin(-DAY)),
      due: IN_FILES,
      twin: IN_FILES,
      later: certificateUser(await admin(40 * DAY, 50 * DAY)),
      opaque: { token: 'opaque' },
      plugin: { exec: { apiVersion: 'client.authentication.k8s.io/v1beta1', command: 'absent' } },
    };
    const contexts = Object.entries(users).map(([name, user]) => ({ name, user, cluster: cluster.cluster }));
    await scratch.write('config', kubeconfigText(...contexts));
    const text = read(file);
    const line = 'renew --all --within 30d --yes';
    const runs = await Promise.all([run(line), run(line)]);
    expect(runs.map(({ code }) => code)).toEqual([1, 1]);
    expect(runs[0].stderr).toMatch(
      /"expired" has expired: it was valid until 2.*kubecred issue user kubernetes-admin/s,
    );
    expect(runs.flatMap(({ stdout }) => stdout.match(/of "\w+"/g) ?? [])).toEqual(['of "due"']);
    expect([read(file), daysLeft(certificate(1))]).toEqual([text, 50]);
    await scratch.write('config', kubeconfigText(...contexts.slice(1)));
    expect(succeeded(await run(line))).toMatchObject({ stdout: '', stderr: 'No login expires within 30d.\n' });
    expect(succeeded(await run('renew plugin')).stderr).toContain('renews itself');
    failed(await run('renew opaque'), 'renew-unavailable');
    failed(await run('renew due --user later'), 'usage');
  });

  test('a certificate is not replaced with a shorter one by a timer, nor after a no', async () => {
    const { run, file, scratch } = await laptop(cluster, await admin(100 * DAY, 365 * DAY));
    const text = read(file);
    failed(await run('renew --within 200d --yes'), 'renew-no-gain');
    const terminal = scratch.start(findProgram('script'), [
      '-qec',
      `node ${CLI} renew --kubeconfig config`,
      '/dev/null',
    ]);
    terminal.child.stdin.write('n\n');
    expect((await terminal.result).stdout).toContain('[renew-declined]');
    expect(read(file)).toBe(text);
  });

  test('where it cannot renew, it sends no request, and says what will', async () => {
    const k3sCa = await signCertificate(cluster.ca, { commonName: 'k3s-client-ca@1', isAuthority: true });
    const expired = await laptop(cluster, await aged(k3sCa, K3S, -DAY));
    expect(failed(await expired.run('renew'), 'client-certificate-expired')).toContain('systemctl restart k3s');

    const pair = await aged(cluster.ca, { commonName: 'dev', organizations: ['team'] });
    const { run, scratch } = await laptop(cluster, pair);
    expect(failed(await run('renew'), 'forbidden')).toMatch(/lacks "approve".*kubecred issue user dev --group=team/s);
    const eks = { ...cluster.cluster, 'tls-server-name': 'a.gr7.eu-west-1.eks.amazonaws.com' };
    await scratch.write('config', kubeconfigText({ cluster: eks, user: IN_FILES }));
    expect(failed(await run('renew'), 'renew-unavailable')).toContain('update-kubeconfig --region eu-west-1');

    const other = { name: 'other', user: { ...IN_FILES, 'client-certificate': 'pki/me.pem' } };
    await scratch.write('config', kubeconfigText({ cluster: cluster.cluster, user: IN_FILES }, other));
    expect(failed(await run('renew'), 'renew-unavailable')).toContain('"other" needs');
    await scratch.write('pki/me.key', pair.key.reveal().slice(0, 120));
    expect(failed(await run('renew'), 'client-key-invalid')).not.toContain(pair.key.reveal().slice(30, 60));
    expect(await pendingRequests(cluster)).toEqual([]);
  });

  test('a page in place of an answer, or another server that refuses the new certificate, changes nothing', async () => {
    const { run, file, scratch, certificate, stored } = await laptop(cluster, await admin());
    const [user, { serialNumber }] = [stored(), certificate()];
    const portal = await owned(startFakeServer((_, response) => response.end('<html>Sign in</html>')));
    const pinning = await owned(
      startFakeServer(({ socket }, response) => {
        const isOld = socket.getPeerCertificate().serialNumber === serialNumber;
        sendJson(response, isOld ? 201 : 401, { status: { userInfo: { username: 'kubernetes-admin' } } });
      }),
    );
    const refusal = async (text, code) => {
      await scratch.write('config', text);
      const stderr = failed(await run('renew'), code);
      expect(read(file)).toBe(text);
      return stderr;
    };
    await refusal(kubeconfigText({ cluster: portal.cluster, user }), 'api-response-invalid');
    const both = kubeconfigText({ cluster: cluster.cluster, user }, { name: 'other', cluster: pinning.cluster });
    const shared = both.replace('user: other', 'user: lab');
    expect(await refusal(shared, 'new-credential-rejected')).toContain('"other" has the same login');
  });

  test('what issue made renews itself where it may, and issue revoke still ends it', async () => {
    const { cli, run, scratch, file, may } = await laptop(cluster, await admin());
    const token = () => read(scratch.path('token'));
    succeeded(await cli('issue sa job --clusterrole edit --duration 1h --token-out token --out config --force'));
    const [text, old] = [read(file), token()];
    succeeded(await run('renew'));
    expect([read(file), token() === old, await may('config', 'get pods')]).toEqual([text, false, true]);
    const claims = (jwt) => JSON.parse(Buffer.from(jwt.split('.')[1], 'base64url'));
    expect(claims(token())['kubernetes.io']).toEqual(claims(old)['kubernetes.io']);
    const { logins } = JSON.parse(succeeded(await cli('issue list -o json')).stdout);
    const { history } = logins.find(({ name }) => name === 'job');
    expect(history[1]).toMatchObject({ by: 'system:serviceaccount:default:job', roles: ['edit in default'] });

    succeeded(await cli('issue sa viewer --clusterrole view --out config --force'));
    expect(failed(await run('renew'), 'forbidden')).toMatch(/issue serviceaccount viewer .*--clusterrole view --out/);
  });

  test('kill -9 at any write leaves a kubeconfig that works, and the next run finishes the job', async () => {
    const { run, file, scratch, may, certificate } = await laptop(cluster, await admin(), IN_FILES);
    const preload = await scratch.write(
      'kill.cjs',
      `const fs = require('node:fs'), { renameSync } = fs;
      let left = process.env.WRITES;
      fs.renameSync = (from, to) => {
        renameSync(from, to);
        if (/(config|crt|key)$/.test(to) && --left === 0) process.kill(process.pid, 'SIGKILL');
      };`,
    );
    const text = read(file);
    for (const WRITES of ['1', '2', '3']) {
      const old = certificate().serialNumber;
      expect((await run('renew', { NODE_OPTIONS: `--require ${preload}`, WRITES })).signal).toBe('SIGKILL');
      expect(await may('config', 'get secrets')).toBe(true);
      succeeded(await run('renew --all --within 1d'));
      expect([read(file), certificate().serialNumber === old]).toEqual([text, false]);
    }
    expect(await may('config', 'get secrets')).toBe(true);
  });

  test("in a gateway's shell it renews the source, unless that shell is limited", async () => {
    const { run, scratch, certificate } = await laptop(cluster, await admin());
    await scratch.link('kubecred', CLI);
    const listed = JSON.parse(succeeded(await run('run -- kubecred list -o json')).stdout);
    expect(listed.contexts).toMatchObject([{ name: 'lab', method: 'certificate', expiry: 'expiring' }]);
    const limited = await run('run --read-only --no-isolate -- kubecred renew');
    failed(limited, 'policy-denied');
    expect(daysLeft(certificate())).toBe(3);
    succeeded(await run('run -- kubecred renew'));
    expect(daysLeft(certificate())).toBe(30);
  });

  test("in an agent's shell, a guarded cluster has to be unlocked first, and a timer is not held", async () => {
    const { run, scratch, certificate, file } = await laptop(cluster, await admin());
    const env = { KUBECONFIG: await startAgent(scratch, { env: { KUBECONFIG: file } }) };
    succeeded(await run('agent guard lab'));
    const text = read(file);
    for (const line of ['renew', `renew --kubeconfig ${file}`]) {
      expect(failed(await run(line, env), 'cluster-guarded')).toContain('kubecred approve --context lab --for 10m');
    }
    expect([read(file), await pendingRequests(cluster)]).toEqual([text, []]);
    succeeded(await run('renew'));
    const { serialNumber } = certificate();
    succeeded(await run('approve --context lab --for 10m', env));
    succeeded(await run('renew', env));
    expect(certificate().serialNumber).not.toBe(serialNumber);
  });

  test('the examples of docs/renewing.md run', async () => {
    const { scratch, file } = await laptop(cluster, await admin());
    await scratch.write('home/.kube/config', read(file).replaceAll(': lab', ': prod'));
    await scratch.link('kubecred', CLI);
    for (const code of examples('docs/renewing.md', 'sh')) succeeded(await runShellExample(scratch, code));
  });

  describeNeeding(['mounts'], 'on a full disk', () => {
    test.each([
      ['home', 'no backup can be kept, so nothing changes', 1],
      ['pki', 'the files are written in place', 0],
    ])('that holds %s, %s', async (folder, _, exitCode) => {
      const pair = await admin();
      const { scratch, file, certificate, may } = await laptop(cluster, pair, IN_FILES);
      const text = read(file);
      // It fills its one block of the disk.
      await scratch.write('pki/me.crt', pair.cert.padEnd(4096, '\n'));
      await scratch.link('mount', findProgram('mount'));
      const script = `mv ${folder} kept; mkdir ${folder}; mount -t tmpfs -o size=64k,mode=700 none ${folder}
        cp -a kept/. ${folder}; cat /dev/zero > ${folder}/filler 2> /dev/null
        node ${CLI} renew --kubeconfig config; code=$?; cp -a pki after; exit $code`;
      const { code, stderr } = await scratch.run(findProgram('unshare'), ['--mount', 'bash', '-c', script]);
      expect([code, stderr]).toEqual([exitCode, expect.stringContaining(exitCode ? '[file-unwritable]' : 'Wrote')]);
      for (const name of ['me.crt', 'me.key']) await scratch.write(`pki/${name}`, read(scratch.path('after', name)));
      expect([read(file), daysLeft(certificate()), await may('config', 'get pods')]).toEqual([
        text,
        exitCode ? 3 : 30,
        true,
      ]);
    });
  });
});

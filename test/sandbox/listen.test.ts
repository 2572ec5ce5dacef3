import { expect, test } from 'vitest';
import { CLI, findProgram } from '../../lab/index.js';
import { echoServer, machine, setContexts } from '../gateway/support.js';
import { describeNeeding } from '../support/needs.js';

test('--listen keeps to the port that it is given', async () => {
  const server = await echoServer();
  const scratch = await machine({ cluster: server.cluster, user: { token: 't' } });
  const { stderr } = await scratch.cli(['run', '--listen', server.address, '--', 'date']);
  expect(stderr).toContain('[gateway-cannot-listen]');
});

describeNeeding(['node'], '--listen', () => {
  // Both ends are in new network namespaces, joined by a veth pair, as a container is to its bridge.
  test.each(['10.9.0.1', '0.0.0.0:8443'])('%s serves a command that has its own network', async (address) => {
    const scratch = await machine();
    for (const name of ['ip', 'unshare', 'nsenter']) await scratch.link(name, findProgram(name));
    await scratch.link('kubecred', CLI);
    await setContexts(scratch, { cluster: { server: 'https://127.0.0.1:1' }, user: { token: 't' } });
    const script = `ip link set lo up; unshare --net sleep 100 >/dev/null 2>&1 & guest=$!; trap "kill $guest" EXIT
      until ! [ /proc/$guest/ns/net -ef /proc/$$/ns/net ]; do sleep 0.05; done
      ip link add host type veth peer name guest netns $guest; ip addr add 10.9.0.1/24 dev host; ip link set host up
      nsenter -t $guest -n sh -c 'ip addr add 10.9.0.2/24 dev guest; ip link set guest up; ip link set lo up'
      until ip link show host | grep -q 'state UP'; do sleep 0.05; done
      kubecred run --read-only --no-isolate --listen ${address} -- nsenter -t $guest -n kubecred request /api/v1/secrets`;
    const { stdout, stderr } = await scratch.run('unshare', ['--net', 'bash', '-ec', script]);
    expect(stdout + stderr).toContain('does not allow you to list secrets');
    expect(stderr.includes('every address')).toBe(address.startsWith('0.'));
  });
});

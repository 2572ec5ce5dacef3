import { once } from 'node:events';
import * as http from 'node:http';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { findProgram, listen, startHttpProxy, startHttpServer } from '../../lab/index.js';
import { createHost } from '../../src/core/host.js';
import { allowsAddress, findRules, parseAddress, parseHostRule } from '../../src/gateway/sandbox/hosts.js';
import { createProxy } from '../../src/gateway/sandbox/proxy.js';
import { owned } from '../support/fixtures.js';
import { describeNeeding } from '../support/needs.js';
import { startAsUser, workstation } from './support.js';

async function site() {
  const seen = [];
  const server = await startHttpServer(async (request, response) => {
    seen.push(`${request.method} ${request.headers.host}${request.url} ${await text(request)}`.trim());
    response.end('reached\n');
  });
  return owned({ ...server, seen, port: new URL(server.url).port });
}

describeNeeding(['bubblewrap'], 'the network of --isolate', () => {
  test("has the gateway and each allowed port, and nothing else of this machine's", async () => {
    const { scratch, server, options } = await workstation();
    const [allowed, other] = [await site(), await site()];
    await scratch.write(
      'home/work/job',
      `kubecred request /api >/dev/null; curl -s ${allowed.url}/direct; curl -s --noproxy '' ${allowed.url}/proxied
      curl -s ${other.url}; echo "direct $?"
      for attempt in 1 2; do curl -s --noproxy '' ${other.url}; done
      curl -s --noproxy '' --proxytunnel ${other.url}; echo "tunnel $?"`,
    );
    const line = `kubecred run --isolate --allow-host ${allowed.address} -- sh job`;
    const { stdout, stderr } = await startAsUser(scratch, line, options).result;
    const refusal = `kubecred: the command is not allowed to reach ${other.address}\n`;
    expect(stdout).toBe(`reached\nreached\ndirect 7\n${refusal}${refusal}tunnel 56\n`);
    expect(stderr.match(/--allow-host .*/g)).toEqual([`--allow-host ${other.address}`]);
    expect(stderr).toContain('[isolate-host-refused]');
    expect([server.seen, allowed.seen.length, other.seen]).toEqual([['/api'], 2, []]);
  });
});

describeNeeding(['node', 'bubblewrap'], '--allow-host, in a network namespace with names of its own', () => {
  test('takes a name, a pattern, or * for any public host', async () => {
    const { scratch, options } = await workstation();
    const hosts =
      '203.0.113.5 public.test a.example.test\n10.1.1.1 private.test b.example.test\n127.0.0.1 c.example.test\n';
    await scratch.write('hosts', hosts, 0o644);
    await scratch.write('server.js', "require('http').createServer((q, r) => r.end()).listen(80, () => console.log())");
    await scratch.write('home/work/job', 'for name; do curl -sf http://$name.test && printf "$name "; done; echo');
    const script = `ip link set lo up; ip addr add 203.0.113.5 dev lo; ip addr add 10.1.1.1 dev lo
      mount --bind ../../hosts /etc/hosts; coproc node ../../server.js; trap "kill $!" EXIT; read <&$COPROC
      for rule in private.test '*.example.test' '*' '*:443'; do
        kubecred run --isolate --allow-host "$rule" -- sh job public private a.example b.example c.example
      done`;
    await scratch.link('ip', findProgram('ip'));
    const { stdout } = await scratch.run('unshare', ['--net', '--mount', 'bash', '-ec', script], options);
    expect(stdout).toBe('private \na.example b.example \npublic a.example \n\n');
  });
});

test.each([
  ['Example.COM', 'example.com.:8443', true],
  ['example.com', 'www.example.com', false],
  ['example.com:443', 'example.com', true],
  ['example.com:443', 'example.com:22', false],
  ['*.example.com', 'a.b.example.com', true],
  ['*.example.com', 'example.com', false],
  ['*.example.com', 'badexample.com', false],
  ['bücher.example', 'xn--bcher-kva.example', true],
  ['::1', '[0::1]:80', true],
  ['[::1]:80', '[::1]:81', false],
])('the rule %s for %s gives %s', (rule, authority, isAllowed) => {
  expect(findRules(parseAddress(authority), [parseHostRule(rule)]).length > 0).toBe(isAllowed);
});

test.each(['', 'a b', 'a:0', 'a:99999', 'a/b', 'user:password@a', 'a*.b', '*a.b', '*.', '*.1.2.3.4', '10.0.0.0/8'])(
  '%j is no host',
  (rule) => expect(() => parseHostRule(rule)).toThrow(/^(?!.*password).*is not a host/),
);

test('* covers no address that is private, local or of a metadata service, however it is written', () => {
  const closed =
    '127.1 0x7f000001 0.0.0.0 [::] [::1] [::ffff:127.0.0.1] 10.0.0.1 172.31.0.1 192.168.1.1 100.64.0.1 169.254.169.254 168.63.129.16 [fd00:ec2::254] [fe80::1] [64:ff9b::a00:1]';
  const isOpen = (name) => allowsAddress(parseHostRule('*'), parseAddress(name).hostname);
  expect(closed.split(' ').filter(isOpen)).toEqual([]);
  expect(['203.0.113.5', '[2001:db8::1]', '[64:ff9b::cb00:7105]'].every(isOpen)).toBe(true);
});

test("the proxy goes through the user's own, whose password stays outside", async () => {
  const server = await site();
  const outer = await owned(startHttpProxy({ targets: [server.url], auth: 'me:secret' }));
  const url = outer.url.replace('//', '//me:secret@');
  const lookup = (_name, _options, done) => done(Object.assign(new Error(), { code: 'ENOTFOUND' }));
  const host = createHost({ env: { HTTP_PROXY: url, HTTPS_PROXY: url }, lookup });
  const options = { rules: [parseHostRule('*.example.test')], host, signal: new AbortController().signal };
  const proxy = await owned(listen(createProxy(options), 'http'));
  const authority = `a.example.test:${server.port}`;
  const [answer] = await once(
    http.request(proxy.url, { method: 'PUT', path: `http://${authority}/a?b` }).end('body'),
    'response',
  );
  expect(await text(answer)).toBe('reached\n');
  const [, tunnel] = await once(http.request(proxy.url, { method: 'CONNECT', path: authority }).end(), 'connect');
  tunnel.write('GET /c HTTP/1.0\r\nHost: tunnel\r\n\r\n');
  expect(await text(tunnel)).toContain('reached');
  expect(server.seen).toEqual([`PUT ${authority}/a?b body`, 'GET tunnel/c']);
  expect(outer.tunnels).toMatchObject([{ auth: 'me:secret' }, { auth: 'me:secret', target: authority }]);
});

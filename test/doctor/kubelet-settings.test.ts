import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { encodeText } from '../../src/core/encoding.js';
import { loadSettings } from '../../src/doctor/kubelet/settings/load.js';
import { testScratch } from '../support/fixtures.js';
import { fc } from '../support/property.js';

const sample = (name) => readFileSync(new URL(`kubelet/samples/${name}`, import.meta.url), 'utf8');

const WANTED = {
  'kube-apiserver': ['kubelet-client-certificate', 'kubelet-client-key'],
  kubelet: ['client-ca-file', 'anonymous-auth', 'authorization-mode'],
};

async function load(program, content, others = {}) {
  const scratch = await testScratch();
  for (const [name, text] of Object.entries(others)) await scratch.write(name, text);
  const settings = await loadSettings(program, await scratch.write('given', content), 30_000);
  return { settings, values: WANTED[program].map((flag) => settings.get(flag)?.value.replace(scratch.dir, '.')) };
}

const CERT = '--kubelet-client-certificate=/pki/client.crt';
const KEY = '--kubelet-client-key=/pki/client.key';
const ETCD = '--etcd-servers=http://127.0.0.1:2379';
// A value is empty if the flag is sure to be unset, and undefined if the file cannot tell.
const BOTH = ['/pki/client.crt', '/pki/client.key'];
const NO_KEY = ['/pki/client.crt', ''];
const KEY_UNKNOWN = ['/pki/client.crt', undefined];
const pod = (container) =>
  JSON.stringify({ kind: 'Pod', spec: { containers: [{ name: 'sidecar', args: [KEY] }, container] } });

describe("the API server's flags are read from", () => {
  test.for([
    ['a static pod', sample('kube-apiserver.yaml'), NO_KEY],
    ['a systemd unit', sample('kube-apiserver.service'), NO_KEY],
    ['a later document', `---\nkind: Service\n...\n---\n${sample('kube-apiserver.yaml')}---\n`, NO_KEY],
    [
      'a list of pods',
      `{"kind":"List","items":[${pod({ command: ['etcd'] })},${pod({ command: ['kube-apiserver', CERT] })}]}`,
      NO_KEY,
    ],
    [
      "an image's arguments",
      pod({ image: 'k8s/kube-apiserver-amd64:v1.9.0', args: [CERT, '--secure-port', 443] }),
      NO_KEY,
    ],
    ['hyperkube', pod({ command: ['/hyperkube', 'apiserver'], args: [CERT, KEY] }), BOTH],
    [
      'a shell in a pod',
      pod({ command: ['sh', '-ec', `mkfifo p; exec /bin/kube-apiserver ${CERT} \\\n ${KEY} >p 2>&1`] }),
      BOTH,
    ],
    [
      "a pod's variables",
      pod({
        command: ['kube-apiserver', CERT, '--kubelet-client-key=$(D)/client.key'],
        env: [{ name: 'D', value: '/pki' }],
      }),
      BOTH,
    ],
    [
      'a pod whose variable is a secret',
      pod({ command: ['kube-apiserver', CERT, '$(MORE)'], env: [{ name: 'MORE', valueFrom: {} }] }),
      KEY_UNKNOWN,
    ],
    [
      'a drop-in that replaces the command',
      `[Service]\nExecStart=/bin/kube-apiserver ${CERT} ${KEY}\n# /x.d/a.conf\n[Service]\nExecStart=\nExecStart=-/bin/kube-apiserver ${CERT}`,
      NO_KEY,
    ],
    [
      'a unit that lacks a backslash, as systemd reads it',
      `[Service]\nExecStart=/bin/kube-apiserver \\\n ${CERT}\n ${KEY}\n`,
      NO_KEY,
    ],
    [
      'a unit with doubled backslashes',
      `[Service]\nExecStart=/bin/kube-apiserver \\\\\n ${CERT} \\\\ \n ${KEY}\n`,
      BOTH,
    ],
    [
      'a unit whose variables are elsewhere',
      `[Service]\nEnvironmentFile=-absent\nExecStart=/bin/kube-apiserver ${CERT} $ARGS`,
      KEY_UNKNOWN,
    ],
    ['a unit that starts a wrapper', `[Service]\nExecStart=/opt/run.sh ${ETCD} ${CERT}`, NO_KEY],
    ['an environment file', `# it's all here\nKUBE_API_ARGS="${ETCD} \\\n  ${CERT}"\nOTHER=1`, NO_KEY],
    ['a part of the flags in a variable', `export EXTRA='${CERT}'`, KEY_UNKNOWN],
    [
      'a script',
      `#!/bin/sh\nset -e\nPKI=/pki\nexec kube-apiserver --kubelet-client-certificate="$PKI/client.crt" "$@"\n`,
      KEY_UNKNOWN,
    ],
    [
      'ps',
      `root 7 /bin/kubelet --config=/c\nroot 8 kube-apiserver ${CERT} ${KEY}\nroot 9 grep --color=auto kube-apiserver`,
      BOTH,
    ],
    ['/proc/PID/cmdline', `kube-apiserver\0${CERT}\0`, NO_KEY],
    ['one flag a line', `${CERT}\n\n# the key\n--kubelet_client_key /pki/client.key\n`, BOTH],
    ['an excerpt of a manifest', `    - kube-apiserver\n    - ${CERT}\n    - "${KEY}"\n`, BOTH],
    ['an excerpt with a gap', `kube-apiserver ${CERT} ...`, KEY_UNKNOWN],
    ['a flag that is set and then emptied', `kube-apiserver ${CERT} ${KEY} --kubelet-client-key=`, NO_KEY],
    [
      'its log',
      `I1225 flags.go:64] FLAG: --kubelet-client-certificate="/pki/client.crt"\nI1225 flags.go:64] FLAG: --kubelet-client-key=""\nI1225 it's ready`,
      NO_KEY,
    ],
    ...[':', '=', ' ', ': '].map((mark) => [
      `/flagz with "${mark}"`,
      `\napiserver flagz\nWarning: text\n\nkubelet-client-certificate${mark}/pki/client.crt\nkubelet-client-key${mark}\n`,
      NO_KEY,
    ]),
  ])('%s', async ([, content, expected]) => {
    expect((await load('kube-apiserver', content)).values).toEqual(expected);
  });

  test('a unit with its environment file, which is blamed for its own lines', async () => {
    const unit = '[Service]\nEnvironment=ARGS=--v=2\nEnvironmentFile=-env\nExecStart=/bin/kube-apiserver ${ARGS}';
    const { settings, values } = await load('kube-apiserver', unit, { env: `A=1\nARGS="${CERT} \\\n${KEY}"` });
    expect(values).toEqual(BOTH);
    expect(settings.get('kubelet-client-key').origin).toEqual({ file: expect.stringMatching(/\/env$/), line: 3 });
  });
});

const OPEN = ['/pki/ca.crt', 'true', 'AlwaysAllow'];
const BARE_CONFIG = 'kind: KubeletConfiguration\n';
const indented = (text) => text.replace(/^(?=.)/gm, '    ');

describe("the kubelet's settings are read from", () => {
  test.for([
    ['its configuration', sample('kubelet.yaml'), OPEN],
    ['a Markdown block', `\`\`\`yaml\n${sample('kubelet.yaml')}\`\`\`\n`, OPEN],
    ['JSON', sample('kubelet.json'), OPEN],
    ['/configz', `{"kubeletconfig":${sample('kubelet.json')}}`, OPEN],
    ["kubeadm's ConfigMap", `kind: ConfigMap\ndata:\n  kubelet: |\n${indented(sample('kubelet.yaml'))}`, OPEN],
    ['a configuration with strict defaults', BARE_CONFIG, ['', 'false', 'Webhook']],
    [
      "kubeadm's input, to which kubeadm adds",
      `apiVersion: kubeadm.k8s.io/v1beta4\nkind: InitConfiguration\n---\n${BARE_CONFIG}`,
      [],
    ],
    ['an excerpt', 'authorization:\n  mode: Webhook\n', [undefined, undefined, 'Webhook']],
    [
      'flags with open defaults',
      '[Service]\nExecStart=/nix/store/x/bin/kubelet --kubeconfig=/k',
      ['', 'true', 'AlwaysAllow'],
    ],
    [
      'switches',
      'kubelet --anonymous-auth=0 --root-dir /var/lib/kubelet --client-ca-file pki/ca.crt',
      ['./pki/ca.crt', 'false', 'AlwaysAllow'],
    ],
    [
      'a switch, which takes no separate value',
      '--anonymous-auth false --authorization-mode=Webhook',
      ['', 'true', 'Webhook'],
    ],
    [
      'a unit whose configuration is on another machine',
      'ExecStart=/bin/kubelet --config=absent --anonymous-auth=false',
      [undefined, 'false'],
    ],
    ['kubeadm-flags.env', 'KUBELET_KUBEADM_ARGS="--pod-infra-container-image=pause"', []],
    [
      'a drop-in with variables alone',
      '[Service]\nEnvironment="KUBELET_AUTHZ_ARGS=--authorization-mode=Webhook --client-ca-file=/pki/ca.crt"',
      ['/pki/ca.crt', undefined, 'Webhook'],
    ],
  ])('%s', async ([, content, [ca, anonymous, mode]]) => {
    expect((await load('kubelet', content)).values).toEqual([ca, anonymous, mode]);
  });

  test('a unit, its configuration and their drop-ins, each over the one before', async () => {
    const unit = `[Service]\nExecStart=/usr/bin/kubelet\n[Service]\nEnvironment="A=--config=etc/k.yaml --config-dir=d" "B=--anonymous-auth=false"\nExecStart=\nExecStart=/usr/bin/kubelet $A $B`;
    const others = {
      'etc/k.yaml': sample('kubelet.yaml').replace('/pki/', ''),
      'd/1.conf': `${BARE_CONFIG}authorization: {mode: Webhook}`,
      'd/2.bak': 'authorization: {mode: Other}',
    };
    expect((await load('kubelet', unit, others)).values).toEqual(['./etc/ca.crt', 'false', 'Webhook']);
  });
});

test.for([
  ['kube-apiserver', 'kube-apiserver.yaml', 13],
  ['kube-apiserver', 'kube-apiserver.service', 7],
  ['kubelet', 'kubelet.yaml', 7],
  ['kubelet', 'kubelet.json', 4],
])('%s: %s gives the same values and line however it was saved', async ([program, name, line]) => {
  const text = sample(name);
  const { values } = await load(program, text);
  for (const saved of [
    text,
    text.replaceAll('\n', '\r\n'),
    text.replaceAll('\n', '\r'),
    text.replaceAll('\n', ' \n'),
    text.trimEnd(),
    ...['utf8-bom', 'utf16le', 'utf16be'].map((encoding) => encodeText(text, encoding)),
  ]) {
    const again = await load(program, saved);
    expect(again.values).toEqual(values);
    expect(again.settings.get(WANTED[program][0]).origin.line).toBe(line);
  }
});

test.for([
  ['an empty file', 'kubelet', '', 'It is empty'],
  ["the other program's manifest", 'kubelet', sample('kube-apiserver.yaml'), 'go with --apiserver-flags'],
  ["the other program's unit", 'kubelet', sample('kube-apiserver.service'), 'go with --apiserver-flags'],
  ["the other program's configuration", 'kube-apiserver', sample('kubelet.yaml'), 'go with --kubelet-config'],
  ["the other program's flags", 'kube-apiserver', '--config=/c --node-ip=::1', 'go with --kubelet-config'],
  ["a third program's unit", 'kubelet', '[Service]\nExecStart=/bin/kube-proxy --kubeconfig=/k', 'holds no settings'],
  ['a unit without its drop-ins', 'kubelet', '[Service]\nExecStart=/usr/bin/kubelet\n', 'systemctl cat kubelet'],
  [
    "the kubelet's kubeconfig",
    'kubelet',
    'apiVersion: v1\nkind: Config\nusers: [{user: {token: hunter22}}]',
    'KubeletConfiguration',
  ],
  ["the kubelet's own misleading /flagz", 'kubelet', 'kubelet flagz\nanonymous-auth:true', 'shows defaults'],
  ['damaged YAML', 'kubelet', 'kind: A\n---\nkind: B\ntoken: [hunter22\nb: c: d', 'not valid YAML'],
  ['a no-break space', 'kubelet', sample('kubelet.yaml').replace('kind: ', 'kind:\u00a0'), 'no-break space'],
  ['a comment in JSON', 'kubelet', `// mine\n${sample('kubelet.json')}`, 'a // comment'],
  ['a misspelled mode', 'kubelet', sample('kubelet.yaml').replace('AlwaysAllow', 'alwaysallow'), 'mode "alwaysallow"'],
  ['an archive', 'kubelet', Buffer.from('1f8b0800fffe0000', 'hex'), 'holds no settings'],
])('%s is refused with the cause', async ([, program, content, says]) => {
  const error = await load(program, content).catch((thrown) => thrown);
  const text = [error.message, ...error.evidence, error.fix].join('\n');
  expect(error.code).toBe('kubelet-settings-invalid');
  expect(text).toContain(says);
  expect(text).not.toContain('hunter22');
});

test('a file that is absent, a folder, endless or too large is refused', async () => {
  const scratch = await testScratch();
  const large = await scratch.write('large', '#'.repeat(1024 * 1024 + 1));
  for (const [file, says] of [
    [scratch.path('absent'), 'no such file'],
    [scratch.dir, 'it is a directory'],
    ['/dev/zero', 'limit of 1 MiB'],
    [large, 'limit of 1 MiB'],
  ]) {
    const refusal = { code: 'kubelet-settings-unreadable', message: expect.stringContaining(says) };
    await expect(loadSettings('kubelet', file, 30_000)).rejects.toMatchObject(refusal);
  }
});

test('any mixture of the formats gives settings or a coded error', async () => {
  const scratch = await testScratch();
  const marks = '"\'\\\n #;[]{}-'.split('');
  const pieces = [
    ...marks,
    '---\n',
    '...\n',
    ...'[Service] ExecStart= Environment= kind: Pod spec: items: kubelet --config --a= $A A= -c'.split(' '),
  ];
  const texts = fc.array(fc.constantFrom(...pieces), { maxLength: 30, size: 'max' }).map((parts) => parts.join(''));
  await fc.assert(
    fc.asyncProperty(texts, async (text) => {
      const outcome = await loadSettings('kubelet', await scratch.write('given', text), 30_000).catch((error) => error);
      expect(outcome.code ?? outcome.source).toMatch(/^kubelet-settings-invalid$|given/);
    }),
  );
});

import { createHash } from 'node:crypto';
import { copyFile, mkdir, readFile, symlink } from 'node:fs/promises';
import { type Site, whenReady } from '../control-plane.js';
import { type Daemon, startDaemon } from '../daemon.js';
import { stdoutOf } from '../run.js';
import type { Scratch } from '../scratch.js';

/** Busybox. It is the pause image too, so nothing is ever pulled. */
export const IMAGE = 'lab.invalid/busybox:1';
export const RUNTIME_SOCKET = '/run/containerd/containerd.sock';

const APPLETS = 'sh sleep echo cat id httpd tar dd head tail ls mkdir rm test true false wc yes env sha256sum stty';

/** containerd with the one image, inside the node's namespaces. */
export async function startRuntime(site: Site): Promise<Daemon> {
  const { scratch, binaries, launcher } = site;
  // Rootless mode is how runc is told to do without cgroups.
  const runc = await scratch.write('runc', `#!/bin/sh\nexec "${binaries.runc}" --rootless=true "$@"\n`, 0o700);
  // Pods use the node's network. The file is there because a node without one is never Ready.
  await scratch.write(
    'cni/10-unused.conflist',
    '{"cniVersion":"0.3.1","name":"unused","plugins":[{"type":"loopback"}]}',
  );
  const config = await scratch.write('containerd.toml', containerdConfig(scratch, runc));
  const archive = await buildImage(scratch);
  const containerd = startDaemon(scratch, 'containerd', ['containerd', '--config', config], launcher);
  const isLoaded = (): Promise<boolean> => importImage(site, archive).then(() => true);
  return whenReady(containerd, 'containerd', () => containerd.log().includes('successfully booted') && isLoaded());
}

export async function importImage({ scratch, launcher }: Site, archive: string): Promise<void> {
  const [nsenter = '', ...enter] = launcher;
  const ctr = ['ctr', '-a', RUNTIME_SOCKET, '-n', 'k8s.io'];
  await stdoutOf(scratch.run(nsenter, [...enter, ...ctr, 'images', 'import', '--snapshotter', 'native', archive]));
}

function containerdConfig(scratch: Scratch, runc: string): string {
  const unwanted = [
    'internal.v1.opt',
    ...['aufs', 'btrfs', 'zfs', 'devmapper'].map((name) => `snapshotter.v1.${name}`),
  ];
  const cni = JSON.stringify(scratch.path('cni'));
  return `version = 2
root = ${JSON.stringify(scratch.path('state/containerd'))}
state = "/run/containerd"
disabled_plugins = ${JSON.stringify(unwanted.map((name) => `io.containerd.${name}`))}
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "${IMAGE}"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
cni = { bin_dir = ${cni}, conf_dir = ${cni} }
[plugins."io.containerd.grpc.v1.cri".containerd]
snapshotter = "native"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = { BinaryName = ${JSON.stringify(runc)} }
`;
}

/** An archive as `docker save` writes it. */
async function buildImage(scratch: Scratch): Promise<string> {
  const tar = (...args: string[]): Promise<string> => stdoutOf(scratch.run('tar', args, { cwd: 'image' }));
  await scratch.write('image/root/www/index.html', 'hello over http\n', 0o644);
  for (const dir of ['bin', 'tmp']) await mkdir(scratch.path('image/root', dir));
  await copyFile(scratch.path(scratch.bin, 'busybox'), scratch.path('image/root/bin/busybox'));
  for (const name of APPLETS.split(' ')) await symlink('busybox', scratch.path('image/root/bin', name));
  await tar('-C', 'root', '-cf', 'layer.tar', '.');

  const layer = await readFile(scratch.path('image/layer.tar'));
  const config = {
    architecture: process.arch === 'x64' ? 'amd64' : process.arch,
    os: 'linux',
    config: { Env: ['PATH=/bin'], Cmd: ['/bin/sleep', '2147483647'] },
    rootfs: { type: 'layers', diff_ids: [`sha256:${createHash('sha256').update(layer).digest('hex')}`] },
  };
  const manifest = [{ Config: 'config.json', RepoTags: [IMAGE], Layers: ['layer.tar'] }];
  await scratch.write('image/config.json', JSON.stringify(config));
  await scratch.write('image/manifest.json', JSON.stringify(manifest));
  await tar('-cf', 'image.tar', 'manifest.json', 'config.json', 'layer.tar');
  return scratch.path('image/image.tar');
}

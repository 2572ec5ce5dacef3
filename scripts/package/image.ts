// The controller's image, as an OCI layout in a tar file (opencontainers/image-spec, image-layout.md). It has no base
// image: its one layer holds the executable and the libraries that this machine links it with.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { chmodSync, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { VERSION } from '../../src/core/version.js';
import { USER } from '../../src/link/controller/manifests.js';

export interface ImageContents {
  readonly executable: string;
  readonly license: string;
}

interface Descriptor {
  readonly mediaType: string;
  readonly digest: string;
  readonly size: number;
}

/** In full, because containerd stores the name as it is, and the kubelet asks for a full one. */
const NAME = `localhost/kubecred:${VERSION}`;
const ENTRYPOINT = '/usr/bin/kubecred';
const PLATFORM = { os: 'linux', architecture: process.arch === 'x64' ? 'amd64' : process.arch };
const SETTINGS = {
  '/etc/passwd': `kubecred:x:${USER}:${USER}::/nonexistent:/sbin/nologin\n`,
  '/etc/group': `kubecred:x:${USER}:\n`,
  '/etc/nsswitch.conf': 'passwd: files\ngroup: files\nhosts: files dns\n',
};

const digestOf = (bytes: Buffer): string => `sha256:${createHash('sha256').update(bytes).digest('hex')}`;
const pathOf = ({ digest }: Descriptor): string => `blobs/${digest.replace(':', '/')}`;

function put(root: string, path: string, content: string | Buffer, mode = 0o644): void {
  const file = join(root, path);
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, content);
  chmodSync(file, mode);
}

/** The same files give the same bytes, whoever archives them and with whatever umask. */
function archive(root: string, file: string, ...names: string[]): void {
  const flags = ['--sort=name', '--mtime=@0', '--owner=0', '--group=0', '--numeric-owner', '--mode=u=rwX,go=rX,a-s'];
  execFileSync('tar', [...flags, '--format=ustar', '-C', root, '-cf', file, ...names]);
}

function findLibraries(executable: string): string[] {
  const linked = execFileSync('ldd', [executable], { encoding: 'utf8' }).match(/\/\S+(?= \(0x)/g) ?? [];
  // Before version 2.34, glibc loads these only when it looks up a name, so ldd does not list them.
  const folder = dirname(linked.find((file) => file.endsWith('/libc.so.6')) ?? '/lib/');
  const resolvers = ['libnss_files.so.2', 'libnss_dns.so.2', 'libresolv.so.2'].map((name) => join(folder, name));
  return [...linked, ...resolvers.filter((file) => existsSync(file))];
}

function buildLayer({ executable, license }: ImageContents, work: string): Buffer {
  const [root, file] = [join(work, 'root'), join(work, 'layer.tar')];
  put(root, ENTRYPOINT, readFileSync(executable), 0o755);
  put(root, '/usr/share/doc/kubecred/LICENSE', readFileSync(license));
  for (const library of findLibraries(executable)) put(root, library, readFileSync(library), 0o755);
  for (const [path, text] of Object.entries(SETTINGS)) put(root, path, text);
  archive(root, file, '.');
  return readFileSync(file);
}

export function buildImage(target: string, contents: ImageContents, work: string): void {
  const layout = join(work, 'layout');
  const addBlob = (type: string, bytes: Buffer): Descriptor => {
    const descriptor = { mediaType: `application/vnd.oci.image.${type}`, digest: digestOf(bytes), size: bytes.length };
    put(layout, pathOf(descriptor), bytes);
    return descriptor;
  };
  const addJson = (type: string, value: object): Descriptor => addBlob(type, Buffer.from(JSON.stringify(value)));

  const files = buildLayer(contents, work);
  const layer = addBlob('layer.v1.tar+gzip', gzipSync(files));
  const config = addJson('config.v1+json', {
    ...PLATFORM,
    config: {
      User: `${USER}:${USER}`,
      Env: [`PATH=${dirname(ENTRYPOINT)}`],
      Entrypoint: [ENTRYPOINT],
      Cmd: ['controller', '--listen=:8080'],
      WorkingDir: '/',
      Labels: { 'org.opencontainers.image.title': 'kubecred', 'org.opencontainers.image.version': VERSION },
    },
    rootfs: { type: 'layers', diff_ids: [digestOf(files)] },
  });
  const manifest = addJson('manifest.v1+json', {
    schemaVersion: 2,
    mediaType: 'application/vnd.oci.image.manifest.v1+json',
    config,
    layers: [layer],
  });
  const annotations = { 'io.containerd.image.name': NAME, 'org.opencontainers.image.ref.name': VERSION };
  const documents = {
    'oci-layout': { imageLayoutVersion: '1.0.0' },
    'index.json': { schemaVersion: 2, manifests: [{ ...manifest, platform: PLATFORM, annotations }] },
    // `docker load` reads this one.
    'manifest.json': [{ Config: pathOf(config), RepoTags: [NAME], Layers: [pathOf(layer)] }],
  };
  for (const [name, value] of Object.entries(documents)) put(layout, name, JSON.stringify(value));
  archive(layout, target, ...Object.keys(documents), 'blobs');
}

// tsx scripts/package/index-release.ts FOLDER REPOSITORY_URL
// Adds checksums.txt and the krew manifest cred.yaml to a folder of release files.
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { VERSION } from '../../src/core/version.js';

const ARCHIVE = /^kubecred-(linux|darwin|windows)-(amd64|arm64)\.tar\.gz$/;
const CHECKSUMS = 'checksums.txt';

const [folder, repository] = process.argv.slice(2);
if (!folder || !repository) throw new Error('Usage: index-release.ts FOLDER REPOSITORY_URL');
const sha256 = (name: string): string =>
  createHash('sha256')
    .update(readFileSync(join(folder, name)))
    .digest('hex');
const listFiles = (): string[] =>
  readdirSync(folder)
    .filter((name) => name !== CHECKSUMS)
    .sort();

const platforms = listFiles().flatMap((name) => {
  const [, os, arch] = ARCHIVE.exec(name) ?? [];
  if (!os) return [];
  return {
    selector: { matchLabels: { os, arch } },
    uri: `${repository}/releases/download/v${VERSION}/${name}`,
    sha256: sha256(name),
    bin: os === 'windows' ? 'kubecred.exe' : 'kubecred',
  };
});
if (platforms.length === 0) throw new Error(`${folder} holds no file with a name like kubecred-linux-amd64.tar.gz`);

const manifest = {
  apiVersion: 'krew.googlecontainertools.github.com/v1alpha2',
  kind: 'Plugin',
  metadata: { name: 'cred' },
  spec: {
    version: `v${VERSION}`,
    homepage: repository,
    shortDescription: 'Log in to clusters, and learn why it fails',
    description: [
      'Finds out why access to a cluster fails, and repairs the kubeconfig.',
      'Logs in with OIDC or to a cloud, confines programs to some of your rights,',
      'and gives operators self-renewing logins to remote clusters.',
    ].join('\n'),
    caveats: 'Where a message suggests "kubecred ...", run "kubectl cred ...".',
    platforms,
  },
};
writeFileSync(join(folder, 'cred.yaml'), stringify(manifest));
writeFileSync(
  join(folder, CHECKSUMS),
  listFiles()
    .map((name) => `${sha256(name)}  ${name}\n`)
    .join(''),
);

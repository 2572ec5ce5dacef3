import { createRequire } from 'node:module';
import type * as ClientNode from '@kubernetes/client-node';
import { KubecredError, systemCode } from '../core/error.js';

export type Peer = typeof ClientNode;

const NAME = '@kubernetes/client-node';

function installAdvice(nodeVersion: string): string {
  const [major = 0, minor = 0] = nodeVersion.split('.').map(Number);
  return `  npm install ${NAME}@${major > 22 || (major === 22 && minor >= 19) ? '2' : '1.4'}`;
}

/** Throws unless this release of client-node is supported, and runs on this Node. */
export function checkPeerVersion(version: string, nodeVersion: string): void {
  const [major, minor = 0] = version.split('.').map(Number);
  const advice = installAdvice(nodeVersion);
  const isKnown = (major === 1 && minor >= 4) || major === 2;
  if (isKnown && (major === 1 || advice.endsWith('@2'))) return;
  const reason = isKnown ? `needs Node 22.19 or later, and this is ${nodeVersion}` : 'is not supported: 1.4 and 2 are';
  throw new KubecredError('client-node-unsupported', `${NAME} ${version} ${reason}`, {
    fix: `Install a release that suits this Node:\n${advice}`,
  });
}

let loaded: Peer | undefined;

/** Even for a package that is loaded, finding it again reads the disk. */
export async function loadPeer(): Promise<Peer> {
  return (loaded ??= await importPeer());
}

/** The version is checked first, because release 2 crashes an older Node on import. */
async function importPeer(): Promise<Peer> {
  try {
    const { version }: { version: string } = createRequire(import.meta.url)(`${NAME}/package.json`);
    checkPeerVersion(version, process.versions.node);
  } catch (error) {
    // A bundle may hold the package without its package.json.
    if (error instanceof KubecredError) throw error;
  }
  return import('@kubernetes/client-node').catch((error: unknown) => {
    if (systemCode(error) !== 'ERR_MODULE_NOT_FOUND') throw error;
    throw new KubecredError('client-node-missing', `kubecred/client-node needs ${NAME}, which is not installed`, {
      fix: `Install it beside kubecred:\n${installAdvice(process.versions.node)}`,
      cause: error,
    });
  });
}

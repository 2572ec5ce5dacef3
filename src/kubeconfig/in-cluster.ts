import { readFileSync } from 'node:fs';
import { decodeText } from '../core/encoding.js';
import { ifPossible, isFile } from '../core/files.js';
import { envOf, type Host, pathsOf } from '../core/host.js';

/** The login that Kubernetes mounts into a pod. */
export interface PodAccount {
  readonly server: string;
  readonly tokenFile: string;
  /** Absent when not mounted: the server is then verified against the system's roots. */
  readonly certificateAuthority?: string;
  readonly namespace?: string;
}

/** Returns nothing outside a pod, and in a pod with no token mounted. */
export function loadPodAccount(host: Host): PodAccount | undefined {
  const [address, port] = [envOf(host, 'KUBERNETES_SERVICE_HOST'), envOf(host, 'KUBERNETES_SERVICE_PORT')];
  const mounted = (name: string): string => pathsOf(host).join(host.serviceAccountDir, name);
  if (!address || !port || !isFile(mounted('token'))) return undefined;
  const namespace = ifPossible(() => decodeText(readFileSync(mounted('namespace'))).trim());
  return {
    server: `https://${address.includes(':') ? `[${address}]` : address}:${port}`,
    tokenFile: mounted('token'),
    certificateAuthority: isFile(mounted('ca.crt')) ? mounted('ca.crt') : undefined,
    namespace: envOf(host, 'POD_NAMESPACE') ?? (namespace || undefined),
  };
}

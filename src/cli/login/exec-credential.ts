// The plugin's side of client-go's exec protocol.
import { formatTime } from '../../core/duration.js';
import { envOf, type Host } from '../../core/host.js';

export interface ExecInfo {
  readonly apiVersion: string;
  /** Whether the client has passed on a terminal. Absent if it does not say. */
  readonly interactive?: boolean;
}

const GROUP = 'client.authentication.k8s.io';

/** Clients before 1.20, and some libraries, set no KUBERNETES_EXEC_INFO. They speak v1beta1, or do not check. */
export function readExecInfo(host: Host): ExecInfo {
  const fallback = `${GROUP}/v1beta1`;
  try {
    const { apiVersion, spec } = JSON.parse(envOf(host, 'KUBERNETES_EXEC_INFO') ?? '{}');
    const isKnown = ['v1', 'v1alpha1'].some((version) => apiVersion === `${GROUP}/${version}`);
    return {
      apiVersion: isKnown ? apiVersion : fallback,
      interactive: typeof spec?.interactive === 'boolean' ? spec.interactive : undefined,
    };
  } catch {
    return { apiVersion: fallback };
  }
}

export function formatExecCredential({ apiVersion }: ExecInfo, token: string, expiresAt: Date | undefined): string {
  const expirationTimestamp = expiresAt && formatTime(expiresAt);
  return `${JSON.stringify({ kind: 'ExecCredential', apiVersion, spec: {}, status: { expirationTimestamp, token } })}\n`;
}

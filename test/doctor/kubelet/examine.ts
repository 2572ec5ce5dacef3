import { openSession } from '../../../src/client/open.js';
import { examineKubelet, type KubeletOptions } from '../../../src/doctor/kubelet/check.js';

export async function examine(kubeconfig: string, options?: KubeletOptions) {
  const session = await openSession({ kubeconfig, host: { env: {} } });
  try {
    return await examineKubelet(session, options);
  } finally {
    await session.close();
  }
}

/** Each claim as `status` or `status code`. */
export function verdicts(claims) {
  return claims.map(({ status, code }) => (code ? `${status} ${code}` : status));
}

/** All that a reader sees of a claim. */
export function textOf({ summary, evidence, fix }) {
  return [summary, ...evidence, fix].join('\n');
}

import type { Report } from './diagnose.js';
import type { DiagnoseOptions } from './options.js';

/**
 * Checks each hop from the kubeconfig to the kubelet, as `kubecred doctor` does. A fault is a finding: it rejects only
 * for bad options or an abort. Its code is loaded at the first call.
 *
 * @example
 * const { ok, findings } = await diagnose({ context: 'prod', canI: ['list:pods'] });
 */
export async function diagnose(options: DiagnoseOptions = {}): Promise<Report> {
  const [{ examine }, { acceptDiagnoseOptions }] = await Promise.all([import('./diagnose.js'), import('./options.js')]);
  return (await examine(acceptDiagnoseOptions(options))).report;
}

import { KubecredError } from '../../core/error.js';
import { type Kubeconfig, loadKubeconfig } from '../../kubeconfig/load.js';
import { fail } from '../finding.js';
import { attempt, type Observation } from '../observation.js';
import type { Run } from '../visit.js';

export async function examineFiles(run: Run): Promise<{ config?: Kubeconfig; observations: Observation[] }> {
  const config = await attempt(() => loadKubeconfig(run.options, run.host));
  return config instanceof KubecredError ? { observations: [fail(config)] } : { config, observations: [] };
}

import { delimiter } from 'node:path';
import { usageError } from '../core/error.js';

/** KUBECONFIG is a list, with no way to escape its separator. */
export function checkListable(file: string): void {
  if (!file.includes(delimiter)) return;
  throw usageError(
    `KUBECONFIG cannot name ${file}, since it holds "${delimiter}"`,
    'Use a folder without that character.',
  );
}

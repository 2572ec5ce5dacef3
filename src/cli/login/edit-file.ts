import { encodeText } from '../../core/encoding.js';
import { withLock } from '../../core/lock.js';
import { ensureDirectoryOf, loadReplaced, writeOutput } from '../../issue/private-file.js';
import { decodeKubeconfig } from '../../kubeconfig/parse.js';

/** Replaces the text of a kubeconfig under kubectl's lock, in the encoding that it has. An absent file is empty. */
export async function editKubeconfigFile(
  file: string,
  edit: (text: string) => string,
  signal: AbortSignal,
): Promise<void> {
  ensureDirectoryOf(file);
  const replace = async (): Promise<void> => {
    const { text, encoding } = decodeKubeconfig(await loadReplaced(file), file);
    await writeOutput(file, encodeText(edit(text), encoding));
  };
  await withLock(file, replace, signal);
}

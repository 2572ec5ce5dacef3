import { decodeText } from '../core/encoding.js';
import { KubecredError, type Origin, systemCode } from '../core/error.js';
import { fileProblem, MIB, readLimited } from '../core/files.js';
import type { PemSource } from './target.js';

const KINDS = {
  ca: { label: 'certificate authority', mebibytes: 16 },
  'client-certificate': { label: 'client certificate', mebibytes: 1 },
  'client-key': { label: 'client key', mebibytes: 1 },
  'token-file': { label: 'token file', mebibytes: 1 },
} as const;

type Kind = keyof typeof KINDS;

/** Reads a file that a kubeconfig or an option names. */
export async function readNamedFile(kind: Kind, file: string, origin: Origin | undefined): Promise<string> {
  const { label, mebibytes } = KINDS[kind];
  try {
    return decodeText(await readLimited(file, mebibytes * MIB));
  } catch (error) {
    const problem = systemCode(error) === 'EFBIG' ? `it is over the limit of ${mebibytes} MiB` : fileProblem(error);
    // People paste the secret itself where its path belongs.
    const isToken =
      kind === 'token-file' && /(?=[a-z]*\d)[a-z\d]{24}[\w=-]*$|[a-z\d]{6}\.[a-z\d]{16}$/i.test(file.slice(-300));
    const isContent = isToken || file.includes('-----BEGIN') || /[\w+=-]{100}|LS0tLS1CRUdJTi/.test(file);
    throw new KubecredError(
      `${kind}-unreadable`,
      `cannot read the ${label}${isContent ? '' : ` ${file}`}: ${problem}`,
      {
        origin,
        details: { file: isContent ? undefined : file, systemCode: systemCode(error) },
        fix: isContent
          ? 'The value looks like the content of a file. Give its path, or use the field for inline data.'
          : 'Correct the path, or restore the file. A path in a kubeconfig is relative to that kubeconfig, and ~ is not expanded.',
      },
    );
  }
}

export async function readPem(kind: Kind, source: PemSource): Promise<string> {
  return 'file' in source ? readNamedFile(kind, source.file, source.origin) : source.data.reveal();
}

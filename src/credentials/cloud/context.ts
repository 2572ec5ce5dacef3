// What the logins to EKS, GKE, AKS and DigitalOcean share.
import { decodeText } from '../../core/encoding.js';
import { KubecredError } from '../../core/error.js';
import { fileProblem, MIB, readLimited } from '../../core/files.js';
import type { Host } from '../../core/host.js';
import { quote } from '../../core/text.js';
import type { ProcessOptions } from '../exec/process.js';
import { expandPath } from '../plugin-flags.js';

/** How a program that the cloud's settings name is run. */
export type ProcessLimits = Partial<Pick<ProcessOptions, 'timeout' | 'background' | 'unref'>>;

/** What one token is made in. */
export interface CloudContext {
  readonly host: Host;
  readonly signal: AbortSignal;
  readonly limits?: ProcessLimits;
}

export function invalidError(summary: string, fix: string, file?: string): KubecredError {
  return new KubecredError('cloud-credentials-invalid', summary, { fix, origin: file ? { file } : undefined });
}

/** `what` names the file in an error, as in "the key file". */
export async function readCredentialBytes(what: string, file: string, fix: string, host: Host): Promise<Buffer> {
  // People put the content of a file into the variable that takes its path.
  if (/^\s*\{|-----BEGIN |\n|[\w+/=-]{200}/.test(file)) {
    throw invalidError(`the path of ${what} looks like the content of a file`, 'Write it to a file, and name that.');
  }
  return readLimited(expandPath(file, host), MIB).catch((error: unknown) => {
    throw invalidError(`cannot read ${what} ${quote(file)}: ${fileProblem(error)}`, fix);
  });
}

export async function readCredentialFile(what: string, file: string, fix: string, host: Host): Promise<string> {
  const text = decodeText(await readCredentialBytes(what, file, fix, host)).trim();
  if (!text) throw invalidError(`${what} ${quote(file)} is empty`, fix);
  return text;
}

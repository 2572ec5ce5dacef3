import type { X509Certificate } from 'node:crypto';
import { decodeText } from '../../../core/encoding.js';
import type { Origin } from '../../../core/error.js';
import { fileProblem } from '../../../core/files.js';
import { parseCertificates } from '../../../pki/certificates.js';
import { readBeside } from './beside.js';
import type { ProgramSettings } from './settings.js';

export interface CertificateFile {
  readonly file: string;
  /** Of the setting that names it. */
  readonly origin?: Origin;
  readonly certificates: readonly X509Certificate[];
  /** Why there are none, as a line of evidence. */
  readonly problem?: string;
}

/** The certificates in the file that a flag names. Nothing if the flag is unset, or does not come from a user's file. */
export async function loadCertificates(
  settings: ProgramSettings | undefined,
  flag: string,
): Promise<CertificateFile | undefined> {
  const { value: file, origin } = (settings?.isLocal && settings.get(flag)) || {};
  if (!file) return undefined;
  try {
    const certificates = parseCertificates(decodeText(await readBeside(file)));
    return {
      file,
      origin,
      certificates,
      problem: certificates.length > 0 ? undefined : `${file} holds no certificate`,
    };
  } catch (error) {
    return {
      file,
      origin,
      certificates: [],
      problem: `${file} could not be checked on this machine: ${fileProblem(error)}`,
    };
  }
}

import { decodeEditable } from '../../core/encoding.js';
import { amend, KubecredError, type Origin } from '../../core/error.js';
import { type Machine, powershellQuote, printable, shellQuote, usesPowerShell } from '../../core/text.js';
import type { PemSource, Target } from '../../kubeconfig/target.js';
import { contentOf, isFile, statOf } from './disk.js';
import { fail, failure, type Result } from '../result.js';
import { expandPath, foreignSystemOf, wslPath } from './environment.js';
import type { CheckState } from '../check.js';

const FIELDS: Readonly<Record<string, string>> = {
  'ca-unreadable': 'certificate-authority',
  'client-certificate-unreadable': 'client-certificate',
  'client-key-unreadable': 'client-key',
  'token-file-unreadable': 'tokenFile',
};

/** Adds why a file that the kubeconfig names is not there, and where it is instead. */
export function explainNamedFile(error: KubecredError, { selection: { cluster, user }, host }: CheckState): Result {
  const field = FIELDS[error.code];
  const written: unknown = field && error.origin && Reflect.get({ ...cluster?.fields, ...user?.fields }, field);
  // The core shows no value that looks like a secret in place of a path.
  if (typeof written !== 'string' || !error.details.file) return fail(error);
  const system = foreignSystemOf(written, host);
  const inThisHome = written.replaceAll('\\', '/').replace(/^(?:[a-z]:)?\/(?:(?:Users|home)\/[^/]+|root)\//i, '~/');
  const meant = [
    expandPath(written, host),
    wslPath(written),
    expandPath(inThisHome, host),
    `${host.cwd}/${written}`,
  ].find((file) => file !== written && isFile(file));
  const fix = meant && `The file is at ${printable(meant)}. Write:\n  ${field}: ${JSON.stringify(meant)}`;
  if (!system) return fail(fix ? amend(error, { fix }) : error);
  return failure('kubeconfig-other-os', `${field} is a ${system} path: ${written}`, {
    origin: error.origin,
    fix:
      fix ||
      `On ${system}, make a kubeconfig that carries its files, and copy that:\n  kubectl config view --raw --minify --flatten`,
  });
}

/** kubecred reads past a byte order mark. kubectl sends it as a part of a token, and misses a PEM block behind it. */
export function examineEncoding(file: string | undefined, origin: Origin | undefined, host: Machine): Result[] {
  const decoded = file ? decodeEditable(contentOf(file)) : undefined;
  if (!file || !decoded || decoded.encoding === 'utf8') return [];
  const isMarkOnly = decoded.encoding === 'utf8-bom';
  if (isMarkOnly && decoded.text.includes('\n-----BEGIN ')) return [];
  const [from, to] = [shellQuote(file), shellQuote(`${file}.new`)];
  const convert = isMarkOnly ? `tail -c +4 ${from}` : `iconv -f UTF-16 -t UTF-8 ${from}`;
  const literal = powershellQuote(printable(file));
  const command = usesPowerShell(host)
    ? `[IO.File]::WriteAllText(${literal}, [IO.File]::ReadAllText(${literal}))`
    : `(umask 077; ${convert} > ${to} && mv ${to} ${from})`;
  return [
    failure(
      'file-byte-order-mark',
      `${file} ${isMarkOnly ? 'starts with a byte order mark' : 'is UTF-16'}, which kubectl cannot use`,
      {
        origin,
        evidence: ["Notepad and PowerShell's > save files so"],
        fix: `Save it as plain UTF-8:\n  ${command}`,
      },
    ),
  ];
}

export function fileOf(source: PemSource | undefined): string | undefined {
  return source && 'file' in source ? source.file : undefined;
}

/** A file that the target names and that could block for ever, or swallow someone's input, if it were read. */
export function streamNamedBy({ endpoint, auth, unsentFiles }: Target): string | undefined {
  const { cert, key } = auth.certificate ?? unsentFiles?.certificate ?? {};
  const files = [endpoint.certificateAuthority, unsentFiles?.certificateAuthority, cert, key].map(fileOf);
  return [auth.tokenFile, ...files].find((file) => {
    const stats = file ? statOf(file) : undefined;
    return stats?.isFIFO() || stats?.isCharacterDevice();
  });
}

import { basename } from 'node:path';
import { decodeEditable } from '../../core/encoding.js';
import { amend, type KubecredError, type Origin } from '../../core/error.js';
import { isFile } from '../../core/files.js';
import type { Host } from '../../core/host.js';
import { commandFor, type Machine, powershellQuote, shellQuote, usesPowerShell } from '../../core/shell-command.js';
import { printable } from '../../core/text.js';
import { homeOf } from '../../kubeconfig/locate.js';
import type { PemSource, Target } from '../../kubeconfig/target.js';
import { contentOf, statOf } from './disk.js';
import { fail, failure, type Result } from '../result.js';
import { expandAsShell, foreignSystemOf, placeOf, wslPath } from './environment.js';
import type { CheckState } from '../check.js';

const FLATTEN = '  kubectl config view --raw --minify --flatten';

const FIELDS: Readonly<Record<string, string>> = {
  'ca-unreadable': 'certificate-authority',
  'client-certificate-unreadable': 'client-certificate',
  'client-key-unreadable': 'client-key',
  'token-file-unreadable': 'tokenFile',
};

/** A file that the caller is not allowed to read: one of theirs that sudo left to root, or one of the system. */
export function explainDenied(error: KubecredError, file: string, host: Host): KubecredError {
  const stats = statOf(file);
  const uid = process.getuid?.();
  if (!stats || uid === undefined || host.platform === 'win32') return error;
  const evidence = [
    `Its owner has the user ID ${stats.uid} and its mode is ${(stats.mode & 0o777).toString(8)}. You have the user ID ${uid}`,
  ];
  if (stats.uid === uid)
    return amend(error, { evidence, fix: `Allow yourself to read it:\n  ${commandFor(host, 'chmod', 'u+rw', file)}` });
  const home = homeOf(host);
  if (home && file.startsWith(`${home}/`)) {
    const mounted = placeOf(host, 'container')
      ? `\nIf it is mounted into this container, start that with --user ${stats.uid} instead.`
      : '';
    return amend(error, {
      evidence,
      fix: `A command that ran with sudo leaves such files in your home. Make it yours again:\n  ${commandFor(host, 'sudo', 'chown', String(uid), file)}${mounted}`,
    });
  }
  // install replaces a file without asking.
  let destination = `${home ?? host.cwd}/${basename(file)}`;
  while (statOf(destination)) destination += '.copy';
  const copy = commandFor(host, 'sudo', 'install', '-m', '600', '-o', String(uid), file, destination);
  return amend(error, {
    evidence,
    fix: `Do not open it to every user. Make a private copy, and name that in its place:\n  ${copy}`,
  });
}

/** Adds why a file that the kubeconfig names is not there, and where it is instead. */
export function explainNamedFile(error: KubecredError, { selection: { cluster, user }, host }: CheckState): Result {
  const field = FIELDS[error.code];
  const written: unknown = field && error.origin && Reflect.get({ ...cluster?.fields, ...user?.fields }, field);
  // The core shows no value that looks like a secret in place of a path.
  if (typeof written !== 'string' || !error.details.file) return fail(error);
  if (error.details.systemCode === 'EACCES') return fail(explainDenied(error, error.details.file, host));
  const system = foreignSystemOf(written, host);
  const inThisHome = written.replaceAll('\\', '/').replace(/^(?:[a-z]:)?\/(?:(?:Users|home)\/[^/]+|root)\//i, '~/');
  const meant = [
    expandAsShell(written, host),
    wslPath(written),
    expandAsShell(inThisHome, host),
    `${host.cwd}/${written}`,
  ].find((file) => file !== written && isFile(file));
  const { origin } = error;
  const [code, summary] = system
    ? (['kubeconfig-other-os', `${field} is a ${system} path: ${written}`] as const)
    : [error.code, error.message];
  if (meant) {
    const fix = `The file is at ${printable(meant)}. Write:\n  ${field}: ${JSON.stringify(meant)}`;
    return failure(code, summary, { origin, fix });
  }
  const place = error.details.systemCode === 'ENOENT' && placeOf(host, 'container', 'pod', 'ci');
  if (place) {
    return failure(code, summary, {
      origin,
      evidence: [place.evidence, 'Only the kubeconfig seems to have come here, and not the files that it names'],
      fix: `Mount the file at that path too. Or, where the kubeconfig came from, make one that carries its files:\n${FLATTEN}`,
    });
  }
  if (!system) return fail(error);
  const fix = `On ${system}, make a kubeconfig that carries its files, and copy that:\n${FLATTEN}`;
  return failure(code, summary, { origin, fix });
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
        evidence: ["Notepad and PowerShell's > save files in this form"],
        fix: `Save it as plain UTF-8:\n  ${command}`,
      },
    ),
  ];
}

export function pemFileOf(source: PemSource | undefined): string | undefined {
  return source && 'file' in source ? source.file : undefined;
}

/** A file that the target names and that could block for ever, or consume someone's input, if it were read. */
export function streamNamedBy({ endpoint, auth, unsentFiles }: Target): string | undefined {
  const { cert, key } = auth.certificate ?? unsentFiles?.certificate ?? {};
  const files = [endpoint.certificateAuthority, unsentFiles?.certificateAuthority, cert, key].map(pemFileOf);
  return [auth.tokenFile, ...files].find((file) => {
    const stats = file ? statOf(file) : undefined;
    return stats?.isFIFO() || stats?.isCharacterDevice();
  });
}

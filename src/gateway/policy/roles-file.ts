// The file of `--learn`.
import { ftruncateSync, writeSync } from 'node:fs';
import { decodeText } from '../../core/encoding.js';
import { hasCode, KubecredError } from '../../core/error.js';
import { type Role, roleManifest } from '../../kube/rbac.js';
import { MAX_RULES_BYTES, parseRules } from '../../kube/rules-file.js';
import { formatYaml } from '../../kubeconfig/write.js';
import { describeOutputProblem, openOutputFile, readPart, writeSome } from './output-file.js';

export interface RolesFile {
  /** Whether it held roles when it was opened. */
  readonly hadRoles: boolean;
  /** Replaces the content. Each note becomes a comment. */
  write(roles: readonly Role[], notes: readonly string[]): void;
  close(): void;
}

const HEADER = 'The rights that one run used, recorded by "kubecred run --learn". Review them before you grant them.';

function attempt<T>(file: string, work: () => T): T {
  try {
    return work();
  } catch (cause) {
    if (cause instanceof KubecredError) throw cause;
    const summary = `the file of --learn cannot be written: ${describeOutputProblem(cause)}`;
    const fix = 'Name a file that you can write, in a folder that exists.';
    throw new KubecredError('file-unwritable', summary, { origin: { file }, fix, details: { file }, cause });
  }
}

function otherContentError(file: string, reason: string, line?: number): KubecredError {
  return new KubecredError('file-unwritable', 'the file of --learn holds something other than roles', {
    origin: { file, line },
    evidence: [reason],
    fix: 'It was not changed. Name a new file, or one that holds only Roles and ClusterRoles.',
    details: { file },
  });
}

function readEarlier(file: string, size: number): Buffer {
  if (size > MAX_RULES_BYTES) throw otherContentError(file, 'It is larger than a rules file can be');
  const bytes = readPart(file, 0, size);
  const text = decodeText(bytes);
  if (text.trim() === '') return Buffer.alloc(0);
  try {
    parseRules(text, file, 'default');
    return bytes;
  } catch (error) {
    if (!hasCode(error, 'rules-invalid')) throw error;
    throw otherContentError(file, error.message.replace(/^.*?: /, 'As a rules file: '), error.origin?.line);
  }
}

function replaceContent(fd: number, bytes: Buffer): void {
  for (let at = 0; at < bytes.length; ) at += writeSync(fd, bytes, at, bytes.length - at, at);
  ftruncateSync(fd, bytes.length);
}

/** The file is opened at once, so the command cannot redirect the write. */
export function createRolesFile(file: string): RolesFile {
  let earlier: Buffer = Buffer.alloc(0);
  const output = attempt(file, () => openOutputFile(file, (size) => (earlier = readEarlier(file, size))));
  const { fd, isPlain } = output;

  const write = (bytes: Buffer): void => {
    if (!isPlain) {
      for (let rest = bytes; rest.length > 0; ) rest = rest.subarray(writeSome(fd, rest));
      return;
    }
    try {
      replaceContent(fd, bytes);
    } catch (error) {
      // On a full disk, there is still room for what was there.
      replaceContent(fd, earlier);
      throw error;
    }
  };
  return {
    hadRoles: earlier.length > 0,
    write(roles, notes) {
      const comments = [HEADER, ...notes].map((line) => `# ${line}\n`).join('');
      const documents = roles.map((role) => formatYaml(roleManifest(role)));
      attempt(file, () => write(Buffer.from(comments + documents.join('---\n'))));
    },
    close: () => output.close(),
  };
}

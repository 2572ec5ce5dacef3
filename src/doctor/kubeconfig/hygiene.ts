import { realpathSync } from 'node:fs';
import { formatDuration } from '../../core/duration.js';
import type { Host } from '../../core/host.js';
import { commandFor, usesPowerShell } from '../../core/shell-command.js';
import { sleep } from '../../core/wait.js';
import { holdsSecret } from '../../credentials/stored-secret.js';
import type { KubeconfigFile } from '../../kubeconfig/parse.js';
import { statOf } from '../evidence/disk.js';
import { type Result, warning } from '../result.js';

// kubectl holds its lock for milliseconds, and kubecred for the time of one OIDC refresh.
export const STALE_AFTER_MS = 60_000;
const WRITER_GRACE_MS = 300;

export function lockAge(file: string): number | undefined {
  const stats = statOf(`${file}.lock`);
  return stats && Math.max(Date.now() - stats.mtimeMs, 0);
}

export async function examineLock(file: string, host: Host, signal?: AbortSignal): Promise<Result[]> {
  if ((lockAge(file) ?? Infinity) < STALE_AFTER_MS) await sleep(WRITER_GRACE_MS, signal);
  const age = lockAge(file);
  if (age === undefined) return [];
  const details = {
    origin: { file: `${file}.lock` },
    evidence: ['While it exists, kubectl can neither switch contexts nor save a refreshed login'],
    fix: `If no program is writing the kubeconfig, remove the lock:\n  ${commandFor(host, ...(usesPowerShell(host) ? ['Remove-Item', '-LiteralPath'] : ['rm', '-f']), `${file}.lock`)}`,
  };
  if (age < STALE_AFTER_MS) {
    return [warning('kubeconfig-locked', `the kubeconfig has been locked for ${formatDuration(age)}`, details)];
  }
  const result = warning('kubeconfig-lock-stale', `a lock was left behind ${formatDuration(age)} ago`, details);
  return [{ ...result, repair: { kind: 'lock', file, summary: 'remove its stale lock' } }];
}

function holdsSecrets({ users }: KubeconfigFile): boolean {
  return [...users.values()].some(({ fields }) => holdsSecret(fields));
}

export function examineMode(kubeconfig: KubeconfigFile, host: Host): Result[] {
  const { file } = kubeconfig;
  const stats = statOf(file);
  if (host.platform === 'win32' || !stats?.isFile()) return [];
  const mode = stats.mode & 0o777;
  const isWritable = (mode & 0o002) !== 0;
  if (!isWritable && !((mode & 0o044) !== 0 && holdsSecrets(kubeconfig))) return [];
  // In a pod, a mounted Secret has the mode that its volume gives it, and no other user.
  if (/\/\.\.\d{4}_[\d_.]+\//.test(realpathSync(file))) return [];
  const isPublic = (mode & 0o006) !== 0;
  const summary = isWritable
    ? 'every user of this machine can change the kubeconfig, and so run programs as you'
    : `${isPublic ? 'every user of this machine' : 'its group'} can read the secrets in the kubeconfig`;
  const result = warning('kubeconfig-permissions', summary, {
    origin: { file },
    evidence: [`Its mode is ${mode.toString(8).padStart(4, '0')}`],
    fix: `${isPublic ? 'Make it private' : 'Unless it is meant to be shared, make it private'}:\n  ${commandFor(host, 'chmod', '600', file)}`,
  });
  // A umask opens a file to everyone or to the user's own group. Any other group was chosen.
  const isFromUmask = isPublic || stats.gid === process.getgid?.();
  return [
    isFromUmask ? { ...result, repair: { kind: 'mode', file, summary: 'make it private to its owner' } } : result,
  ];
}

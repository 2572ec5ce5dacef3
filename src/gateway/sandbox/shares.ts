// What the user lets an isolated command see, and the check that none of it exposes a login.
import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { KubecredError, usageError } from '../../core/error.js';
import { realPath } from '../../core/files.js';
import type { Host } from '../../core/host.js';
import { quote } from '../../core/text.js';
import type { SandboxFlags } from './layout.js';
import { isSecret, type LoginPath } from './login-path.js';
import { isInside, stepsTo } from './paths.js';

export interface Share {
  /** Without links. */
  readonly path: string;
  /** As the user wrote it, made absolute. */
  readonly alias: string;
  readonly writable: boolean;
  /** Absent for the current folder. */
  readonly flag?: string;
}

export function resolveShares({ allowRead = [], allowWrite = [] }: SandboxFlags, { cwd }: Host): Share[] {
  const share = (given: string, writable: boolean, flag?: string): Share => {
    const alias = resolve(cwd, given);
    if (given && existsSync(alias)) return { path: realPath(alias), alias, writable, flag };
    throw usageError(`${flag ?? 'the current folder'} ${quote(given)} does not exist`, 'Name a file or a folder.');
  };
  return [
    share(cwd, true),
    ...allowWrite.map((path) => share(path, true, '--allow-write')),
    ...allowRead.map((path) => share(path, false, '--allow-read')),
  ];
}

function exposes({ path, writable }: Share, login: LoginPath): boolean {
  const real = realPath(login.path);
  if (login.kind === 'private') return isInside(path, real);
  if (writable && stepsTo(login.path).some((step) => step !== path && isInside(step, path))) return true;
  if (isInside(real, path)) return writable || (login.kind !== 'trusted' && login.kind !== 'script');
  return isSecret(login) && isInside(path, real);
}

export function checkShares(shares: readonly Share[], logins: readonly LoginPath[]): void {
  for (const share of shares) {
    const login = logins.find((each) => exposes(share, each));
    if (!login) continue;
    const subject = share.flag ? `${share.flag} ${share.alias}` : `the current folder, ${share.alias},`;
    throw new KubecredError('isolate-exposes-login', `${subject} would expose ${login.what} to the command`, {
      evidence: [
        `The command could ${login.kind === 'trusted' || login.kind === 'script' ? 'replace' : 'reach'} ${login.path}`,
      ],
      fix: share.flag
        ? 'Name a smaller folder or a single file.'
        : 'Change to a folder that holds only the work of the command, or move that file out of this one.',
      details: { file: login.path },
    });
  }
}

import { closeSync, type FSWatcher, openSync, watch } from 'node:fs';
import { basename, dirname } from 'node:path';
import { KubecredError } from '../../core/error.js';
import { ifPossible, realPath } from '../../core/files.js';
import type { LoginPath } from './login-path.js';
import { identityOf } from './paths.js';

export interface LoginWatch {
  /** Aborts, with the error to report, once the command could read a login. */
  readonly signal: AbortSignal;
  close(): void;
}

// For a change further up the path, or when the system has no more watches to give.
const POLL_MS = 1000;
const O_PATH = 0o10_000_000;

function replacedError({ path, what }: LoginPath): KubecredError {
  return new KubecredError('isolate-login-replaced', `the command was stopped, since ${what} is no longer hidden`, {
    evidence: [`Another program replaced ${path}, and the new one was visible to the command`],
    fix: 'Start the command again. To prevent this, keep that file in ~/.kube or in a folder of its own.',
    details: { file: path },
  });
}

/** One that is absent now is left out: what appears there may be the command's own work. */
export function watchLogins(logins: readonly LoginPath[]): LoginWatch {
  const exposed = new AbortController();
  const known = logins.map((login) => ({ login, identity: identityOf(login.path) })).filter(({ identity }) => identity);
  // While a file is open, no new one gets its inode number.
  const held = known.flatMap(({ login }) => ifPossible(() => openSync(login.path, O_PATH)) ?? []);
  const check = (): void => {
    const changed = known.find(({ login, identity }) => (identityOf(login.path) ?? identity) !== identity);
    if (changed) exposed.abort(replacedError(changed.login));
  };
  const paths = new Set(known.flatMap(({ login: { path } }) => [path, realPath(path)]));
  const names = new Set([...paths].map((path) => basename(path)));
  const watchFolder = (folder: string): FSWatcher =>
    watch(folder, { persistent: false }, (_event, name) => names.has(name ?? '') && check()).on('error', () => {});
  const watchers = [...new Set([...paths].map(dirname))].map((folder) => ifPossible(() => watchFolder(folder)));
  const timer = setInterval(check, POLL_MS).unref();
  return {
    signal: exposed.signal,
    close() {
      clearInterval(timer);
      held.forEach((fd) => closeSync(fd));
      for (const watcher of watchers) watcher?.close();
    },
  };
}

// Finding bubblewrap, and saying why it cannot start a sandbox.
import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { KubecredError, systemCode } from '../../core/error.js';
import { ifPossible, realPath } from '../../core/files.js';
import { envOf, type Host } from '../../core/host.js';
import { shellCommand } from '../../core/shell-command.js';
import { printable } from '../../core/text.js';
import { findCommand } from '../../credentials/exec/find-command.js';
import { RUN_VARIABLE } from '../run/inside.js';
import type { SandboxKind } from './layout.js';

const APPARMOR_SETTING = '/proc/sys/kernel/apparmor_restrict_unprivileged_userns';
/** What bubblewrap prints when AppArmor lets it make a user namespace, and gives it no capability there. */
const APPARMOR_MESSAGE = /setting up [ug]id map: Permission denied|loopback: Failed RTM_NEWADDR/;

function unavailableError(kind: SandboxKind, reason: string, advice: string, evidence: string[] = []): KubecredError {
  const subject = kind === 'hide' ? 'a limit hides your logins in a sandbox, which' : 'the sandbox of --isolate';
  const flag = kind === 'hide' ? 'add --no-isolate' : 'use --no-isolate in place of --isolate';
  return new KubecredError('isolate-unavailable', `${subject} ${reason}`, {
    evidence,
    fix: `${advice}\nOr ${flag}. The command can then read your logins, and avoid any limit with them.`,
  });
}

export function locateBubblewrap(kind: SandboxKind, host: Host): string {
  if (host.platform !== 'linux')
    throw unavailableError(kind, 'needs Linux', 'Run the command in a container, with --listen and --no-isolate.');
  const found = findCommand('bwrap', host);
  if (found?.state === 'runnable') return found.file;
  throw unavailableError(kind, 'needs bwrap on PATH', 'Install the package "bubblewrap".');
}

/** Ubuntu's own way to give one program user namespaces, as in the profile that it ships for Flatpak. */
function apparmorAdvice(bubblewrap: string): string {
  const file = '/etc/apparmor.d/kubecred-bwrap';
  const profile = `abi <abi/4.0>, profile kubecred-bwrap "${realPath(bubblewrap)}" flags=(unconfined) { userns, }`;
  return [
    'AppArmor keeps bubblewrap from using user namespaces, as it does on Ubuntu 24.04. Give bubblewrap a profile that allows them:',
    `  ${shellCommand('echo', profile)} | sudo tee ${file}`,
    `  sudo apparmor_parser -r ${file}`,
  ].join('\n');
}

/** For a sandbox that ended before its command ran. The namespaces are tried alone, to learn whether they are the cause. */
export function explainSandboxFailure(
  kind: SandboxKind,
  file: string,
  namespaces: readonly string[],
  host: Host,
): KubecredError {
  const args = [...namespaces, '--ro-bind', '/', '/', '--proc', '/proc', '--', '/bin/sh', '-c', ':'];
  const { status, stderr, error } = spawnSync(file, args, {
    env: { PATH: envOf(host, 'PATH') },
    encoding: 'utf8',
    timeout: 10_000,
  });
  const reason = 'could not start';
  if (error)
    return unavailableError(kind, reason, 'Install the package "bubblewrap" again.', [
      `Starting ${file} failed with ${systemCode(error)}`,
    ]);
  if (status === 0) {
    const advice =
      kind === 'hide'
        ? 'Correct what that message names.'
        : 'If a file is missing inside, add its folder with --allow-read.';
    return unavailableError(kind, reason, advice, ['Its own message is above']);
  }
  const evidence = [printable(stderr.trim().slice(0, 300))];
  if (envOf(host, RUN_VARIABLE)) {
    return unavailableError(
      kind,
      `${reason} inside another run`,
      'Give all the limits to the outer kubecred run.',
      evidence,
    );
  }
  const isRestricted =
    ifPossible(() => readFileSync(APPARMOR_SETTING, 'latin1').trim()) === '1' && process.getuid?.() !== 0;
  const advice =
    isRestricted || APPARMOR_MESSAGE.test(stderr)
      ? apparmorAdvice(file)
      : 'Allow unprivileged user namespaces on this machine. A container usually forbids them.';
  return unavailableError(kind, reason, advice, evidence);
}

import { readSync } from 'node:fs';
import { KubecredError } from '../../core/error.js';
import { ifPossible, usingFile } from '../../core/files.js';
import { envOf, type Host } from '../../core/host.js';
import { commandFor } from '../../core/shell-command.js';
import { quote } from '../../core/text.js';
import type { ExecSpec } from '../../kubeconfig/target.js';
import { findCommand } from './find-command.js';
import { adviceFor } from './known-plugins.js';

/** What `spawn` is given. */
export interface Launch {
  readonly file: string;
  readonly args: readonly string[];
  readonly argv0?: string;
  readonly windowsVerbatimArguments?: boolean;
}

export function notExecutableError(spec: ExecSpec, reason: string, fix: string): KubecredError {
  const summary = `the exec plugin ${quote(spec.command)} cannot be started: ${reason}`;
  return new KubecredError('exec-not-executable', summary, { origin: spec.origin, fix });
}

function notFoundError(spec: ExecSpec, host: Host): KubecredError {
  const isPath = /[\\/]/.test(spec.command);
  // Words after a space are arguments in the wrong place, and may be secret.
  const [name = '', ...others] = isPath ? spec.command.split(/ (?=-)/) : spec.command.split(' ');
  const shown = others.length > 0 ? `${name} ...` : name;
  const hint = spec.installHint?.split('\n').filter((line) => line.trim()) ?? [];
  return new KubecredError(
    'exec-not-found',
    `the exec plugin ${quote(shown)} ${isPath ? 'does not exist' : 'is not on PATH'}`,
    {
      origin: spec.origin,
      evidence: [
        ...(isPath ? [] : [`PATH is ${envOf(host, 'PATH') ?? 'not set'}`]),
        ...(others.length > 0 ? ['No shell splits the command at spaces: arguments belong under args'] : []),
        // Whoever wrote the kubeconfig wrote this, so it is never shown as kubecred's own fix.
        ...hint.slice(0, 12).map((line) => `The kubeconfig's installHint says: ${line.trim()}`),
      ],
      fix:
        (others.length > 0
          ? 'Write only the program in exec.command, and each other word as an item of exec.args.'
          : adviceFor(spec, host)?.install) ?? 'Install it, or write its full path in exec.command.',
    },
  );
}

/** The C library would hand such a file to a shell. Go refuses it. */
function isScriptWithoutInterpreter(file: string): boolean {
  const start = Buffer.alloc(256);
  const head = ifPossible(() => usingFile(file, 'r', (fd) => start.subarray(0, readSync(fd, start))));
  return head !== undefined && !head.includes(0) && head.toString('latin1', 0, 2) !== '#!';
}

function isBatchFile(file: string, { platform }: Pick<Host, 'platform'>): boolean {
  return platform === 'win32' && /\.(?:cmd|bat)$/i.test(file);
}

/** cmd.exe ends a command at a line break, and has no way to escape one. */
function checkBatchArguments(args: readonly string[], toError: (reason: string, fix: string) => Error): void {
  if (!args.some((arg) => /[\r\n]/.test(arg))) return;
  throw toError(
    'a batch file cannot take an argument with a line break',
    'Remove the line break, or name the program that the batch file runs.',
  );
}

/** The plugin's file, or the reason why it cannot run. Nothing is started. */
export function locatePlugin(spec: ExecSpec, host: Host): string {
  const found = findCommand(spec.command, host);
  if (!found) throw notFoundError(spec, host);
  const { file, state } = found;
  if (state === 'relative') {
    throw new KubecredError(
      'exec-relative-path',
      `the exec plugin ${quote(spec.command)} is only in a relative entry of PATH`,
      {
        origin: spec.origin,
        evidence: [`It would be ${file}, and another program from another directory`],
        fix: 'If you trust that file, write its full path in exec.command.',
      },
    );
  }
  if (state === 'not-runnable') {
    const fix =
      host.platform === 'win32'
        ? 'Name a program in exec.command, such as an .exe or .cmd file.'
        : `If it is the right file, allow it to run:\n  ${commandFor(host, 'chmod', '+x', file)}`;
    throw notExecutableError(spec, 'it is not an executable file', fix);
  }
  if (host.platform !== 'win32' && isScriptWithoutInterpreter(file)) {
    throw notExecutableError(spec, 'it does not start with #!', 'Make this its very first line:\n  #!/bin/sh');
  }
  if (isBatchFile(file, host)) {
    const args = spec.args.map((arg) => arg.reveal());
    checkBatchArguments(args, (reason, fix) => notExecutableError(spec, reason, fix));
  }
  return file;
}

/** No shell is involved, except for a Windows batch file, which only cmd.exe can run. */
export async function planLaunch(
  file: string,
  command: string,
  args: readonly string[],
  host: Pick<Host, 'env' | 'platform'>,
): Promise<Launch> {
  if (!isBatchFile(file, host)) return { file, args, argv0: command };
  checkBatchArguments(
    args,
    (reason, fix) =>
      new KubecredError('command-not-executable', `${quote(command)} cannot be started: ${reason}`, { fix }),
  );
  const { default: escape } = await import('cross-spawn/lib/util/escape.js');
  const line = [escape.batchCommand(file), ...args.map((arg) => escape.batchArgument(arg))].join(' ');
  const shell = envOf(host, 'ComSpec') ?? 'cmd.exe';
  return { file: shell, args: ['/d', '/e:on', '/v:off', '/s', '/c', `"${line}"`], windowsVerbatimArguments: true };
}

/** For a command of the user's. On Windows, `spawn` by itself finds no batch file. */
export function planCommand(command: string, args: readonly string[], host: Host): Promise<Launch> {
  const found = host.platform === 'win32' ? findCommand(command, host)?.file : undefined;
  return planLaunch(found ?? command, command, args, host);
}
